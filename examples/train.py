"""Trains a tiny Llama on a corpus in Parquet: from nothing, or with --start from a model."""

import argparse
from pathlib import Path

import datasets
import transformers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpus", type=Path, help="the folder that has the output's README.md and its data")
parser.add_argument("--out", required=True)
parser.add_argument("--steps", type=int, required=True, help="of 16 rows each")
parser.add_argument("--start", help="a model to fine-tune")
arguments = parser.parse_args()

corpus = arguments.corpus.resolve()
top = corpus if (corpus / "manifest.json").exists() else corpus.parent
tokenizer = transformers.AutoTokenizer.from_pretrained(top / "tokenizers/default")
splits = datasets.load_dataset(str(corpus))
train = datasets.concatenate_datasets([splits[name] for name in splits if name.startswith("train")])

transformers.set_seed(0)
if arguments.start:
    if transformers.AutoTokenizer.from_pretrained(arguments.start).get_vocab() != tokenizer.get_vocab():
        parser.error("the model and the corpus have different tokenizers")
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.start)
else:
    shape = {"hidden_size": 128, "intermediate_size": 384, "num_hidden_layers": 2, "num_attention_heads": 4}
    ids = {name: getattr(tokenizer, name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), tie_word_embeddings=True, **shape, **ids)
    model = transformers.LlamaForCausalLM(config)

pad = transformers.DataCollatorForSeq2Seq(tokenizer)


def collate(rows: list[dict]) -> dict:
    """Conversations have labels, which leave out the prompts. Of plain text, every token is learned."""
    return pad([{"input_ids": row["input_ids"], "labels": row.get("labels", row["input_ids"])} for row in rows])


settings = transformers.TrainingArguments(
    output_dir=arguments.out,
    max_steps=arguments.steps,
    per_device_train_batch_size=16,
    learning_rate=3e-3,
    warmup_steps=arguments.steps // 10,
    logging_steps=max(arguments.steps // 5, 1),
    save_strategy="no",
    report_to="none",
    dataloader_pin_memory=False,
)
trainer = transformers.Trainer(model, settings, data_collator=collate, train_dataset=train, processing_class=tokenizer)
trainer.train()

if "labels" in train.column_names:  # an answer ends with the template's marker, and not with EOS
    end_of_answer = [label for label in train[0]["labels"] if label != -100][-1]
    model.generation_config.eos_token_id = [end_of_answer, tokenizer.eos_token_id]
trainer.save_model()
