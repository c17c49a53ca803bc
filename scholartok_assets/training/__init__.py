"""Byte-level BPE: the tokenizer, two trainers that give the same merges, and cutting one fit to each size."""
