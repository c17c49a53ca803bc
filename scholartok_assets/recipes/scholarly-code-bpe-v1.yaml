# A tokenizer for a model of about 150M parameters that reads science, mathematics, books and Python.
# Weights are shares of UTF-8 bytes; the token shares that result are reported.
id: scholarly-code-bpe-v1
seed: 20261016
training_utf8_bytes: 64 MiB
validation_utf8_bytes: 8 MiB
vocab_sizes: [16384, 32768]
special_tokens: ["<|pad|>", "<|bos|>", "<|eos|>", "<|unk|>"]
max_chunk_characters: 4096
max_chunks_per_document: 4
max_document_characters: 4000000
max_scanned_documents_per_source: 100000
trainer: {max_token_length: 32, min_frequency: 2}
selection: {min_total_saving_percent: 10, max_source_regression_percent: 2}
model: {parameters: 150M}

sources:
  - name: fineweb_edu
    weight_percent: 10
    repo: HuggingFaceFW/fineweb-edu
    revision: 87f09149ef4734204d70ed1d046ddc9ca3f2b8f9
    files: sample/10BT/{000..013}_00000.parquet
  - name: code_python
    weight_percent: 30
    repo: codeparrot/codeparrot-clean-train
    revision: 3e6ab65f2864931e041f6a82db9b5a6ec2b71ab4
    files: file-{000000000001..000000000053}.json.gz
    allowed_spdx_licenses: [MIT, Apache-2.0, BSD-2-Clause, BSD-3-Clause, ISC]
  - name: finemath_4plus
    weight_percent: 20
    repo: HuggingFaceTB/finemath
    revision: e92b25a616738fe95dc186b64dfb19f9c8525594
    files: finemath-4plus/train-{00000..00063}-of-00064.parquet
  - name: pes2o
    weight_percent: 10
    repo: common-pile/peS2o_filtered
    revision: 297747513bfb0ff1fbf61ddad3b03319d0f04597
    files: peS2o-{0000..0090}.json.gz
  - name: pubmed
    weight_percent: 3
    repo: common-pile/pubmed_filtered
    revision: c156f0569a92d8f2edc33cebe1f72f7d3e1cae84
    files: licensed_pubmed-{0000..0016}.json.gz
  - name: arxiv
    weight_percent: 2
    repo: common-pile/arxiv_papers_filtered
    revision: 033cf7f53f9b348deec868c1a5a48484f3ee9e52
    files: arxiv-papers-{0000..0007}.json.gz
  - name: pressbooks
    weight_percent: 3
    repo: common-pile/pressbooks_filtered
    revision: 1a1d3b50d77f834370f8eb4c0d174668dd1676bb
    files: pressbooks-0000.json.gz
  - name: libretexts
    weight_percent: 3
    repo: common-pile/libretexts_filtered
    revision: 70388bca52b4a93515e14b1d56618fd7944988fd
    files: libretexts-0000.json.gz
  - name: doab
    weight_percent: 4
    repo: common-pile/doab_filtered
    revision: defb24ca72ef6aba6ce0228b669eec06dcfbffbc
    files: doab-{0000..0004}.json.gz
  - name: gutenberg
    weight_percent: 5
    repo: common-pile/project_gutenberg_filtered
    revision: 3cdf6879c807f4e4e063f2ceb23bc268d8c29ab7
    files: project_gutenberg-dolma-{0000..0014}.json.gz
  - name: pre_1929_books
    weight_percent: 7
    repo: common-pile/pre_1929_books_filtered
    revision: 23f9d96dbb1db3324bbc9fbfe1f8299cc799c4d1
    files: public_library_1929_dolma-{0000..0025}.json.gz
  - name: library_of_congress
    weight_percent: 3
    repo: common-pile/library_of_congress_filtered
    revision: 56725c7aa1bb320703e22eb5f42903173d5bac3d
    files: loc_books_dolma-{0000..0024}.json.gz
