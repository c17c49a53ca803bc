"""Progress, as a line every few seconds."""

import logging
import time
from collections.abc import Callable
from datetime import timedelta

log = logging.getLogger("scholartok")
SECONDS = 2


class Meter:
    def __init__(self, verb: str, total: int, unit: Callable[[float], str]) -> None:
        self.verb, self.total, self.unit = verb, total, unit
        self.done = self.fresh = self.tokens = 0
        self.started, self.next_line = time.monotonic(), 0.0

    def add(self, amount: int, tokens: int, *, fresh: bool = True) -> None:
        """Work that an earlier run did counts as done, but not towards the speed."""
        self.done += amount
        if not fresh:
            return
        self.fresh, self.tokens = self.fresh + amount, self.tokens + tokens
        elapsed = time.monotonic() - self.started
        if self.fresh > 0 and (elapsed >= self.next_line or self.done == self.total):
            self.next_line = elapsed + max(SECONDS, min(elapsed / 20, 60))
            left = timedelta(seconds=round(elapsed * (self.total - self.done) / self.fresh))
            speed = self.tokens / elapsed / 1e6
            log.info(
                "%s: %s of %s, %.1fM tokens/s, %s left",
                self.verb,
                self.unit(self.done),
                self.unit(self.total),
                speed,
                left,
            )
