import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from scholartok_assets.encoding import encoder as encoding
from scholartok_assets.encoding.encoder import DisagreementError, Encoder, Tokens, code_point_probe, encode_rows
from scholartok_tests.support.text import prose


@pytest.fixture(params=["1000", "superword-1000"])
def content(request, release):
    return (release / "candidates" / request.param / "tokenizer.json").read_text()


def test_a_long_document_in_pieces_gets_the_ids_of_the_whole(content, monkeypatch):
    monkeypatch.setattr(encoding, "PIECE", 1000)
    encoder, texts = Encoder(content, fast=False), ["short", prose(1, 9000, "a"), "A" * 5000 + " " * 5000 + "1" * 5000]
    assert [row.tolist() for row in encoder.encode(texts).rows()] == encode_rows(encoder.reference, texts)


def test_endless_white_space_is_cut_whatever_comes_before_it(content, monkeypatch):
    monkeypatch.setattr(encoding, "PIECE", 1000)
    monkeypatch.setattr(encoding, "LONGEST_PIECE", 16_000)
    text = "x" * 6000 + " " * 100_000
    pieces = list(encoding._pieces(Encoder(content, fast=False).reference, text))
    assert "".join(pieces) == text
    assert max(piece.count(" ") for piece in pieces) <= 16_000


def test_an_encoder_that_fails_a_probe_is_not_used(content, monkeypatch):
    assert Encoder(content).is_fast
    honest = Encoder._run
    monkeypatch.setattr(
        Encoder, "_run", staticmethod(lambda fast, texts: honest(fast, [t.replace("\u0301", "") for t in texts]))
    )
    assert not Encoder(f"{content}\n\n").is_fast  # a file is probed once in a process


def test_a_fault_that_only_shows_in_whole_batches_is_caught(content, monkeypatch):
    encoder, honest = Encoder(content), Encoder._run

    def swapping(fast, texts):
        return honest(fast, texts[::-1])

    monkeypatch.setattr(Encoder, "_run", staticmethod(swapping))
    batches = ([prose(seed, 100, "a"), prose(seed, 100, "b")] for seed in range(100))
    with pytest.raises(DisagreementError):
        list(map(encoder.encode, batches))


def test_another_kind_of_tokenizer_is_encoded_by_tokenizers_without_its_truncation():
    tokenizer = Tokenizer(models.WordLevel({"a": 0, "?": 1}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.enable_truncation(2)
    assert Encoder(tokenizer.to_str()).encode(["a b a"]).ids.tolist() == [0, 1, 0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "text", ["A" * 1_000_000, " " * 12_000_000, "word " * 6_000_000], ids=["letters", "spaces", "30 MB"]
)
def test_huge_runs_are_tokenized_whole(release, text):
    encoder = Encoder((release / "tokenizer.json").read_text())
    assert encoder.reference.decode(encoder.encode([text]).ids.tolist()) == text


@pytest.mark.slow
def test_the_fast_encoder_agrees_on_every_code_point(content):
    encoder = Encoder(content)
    for start in range(0, 0x110000, 0x8000):
        texts = [code_point_probe(range(first, first + 256)) for first in range(start, start + 0x8000, 256)]
        assert (encoder.encode(texts).ids == Tokens.of(encode_rows(encoder.reference, texts)).ids).all()
