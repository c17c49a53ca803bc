"""Which split a parent belongs to. Neither the seed nor the source enters, so it is the same everywhere, for ever."""

import hashlib
from typing import Literal

Split = Literal["train", "validation"]
SPLITS: tuple[Split, Split] = ("validation", "train")


def bucket(parent: str) -> int:
    return int(hashlib.sha256(f"mixture-split-v1:{parent}".encode()).hexdigest(), 16) % 10


def split_of(parent: str) -> Split | None:
    """None for the excluded bucket, which is kept unseen to be the corpus's test split."""
    match bucket(parent):
        case 0:
            return "validation"
        case 1:
            return None
        case _:
            return "train"
