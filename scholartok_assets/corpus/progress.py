"""Progress, as a line every few seconds."""

import logging
import time
from collections.abc import Callable, Mapping
from datetime import timedelta

from scholartok_assets.corpus.scratch import Scratch
from scholartok_assets.text import size

log = logging.getLogger("scholartok")
SECONDS = 2
in_tokens = "{:,.0f} tokens".format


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


class EncodingWatch:
    """Follows the workers by the parts that they leave: in bytes read, or under a budget in training tokens."""

    def __init__(self, scratch: Scratch, limits: Mapping[int, float]) -> None:
        self.scratch, plan = scratch, scratch.plan
        self.goals = {index: int(limits[index] if plan.budgets else plan.subsets[index].file.size) for index in limits}
        self.meter = Meter("Encoding", sum(self.goals.values()), in_tokens if plan.budgets else size)
        self.seen = dict.fromkeys(limits, (0, 0, 0))  # parts, way to the goal, tokens
        self.slow: set[str] = set()
        for index in limits:
            self.look(index, fresh=False)

    def look(self, index: int, *, fresh: bool = True) -> None:
        plan, (count, before, tokens) = self.scratch.plan, self.seen[index]
        if not (parts := self.scratch.parts(plan.subsets[index], count)):
            return
        part, goal = parts[-1], self.goals[index]
        done = goal if part.last else min(part.training_tokens if plan.budgets else part.input_bytes, goal)
        self.seen[index] = count + len(parts), done, part.tokens
        self.meter.add(done - before, part.tokens - tokens, fresh=fresh)
        for vocabulary, fast in zip(plan.vocabularies, part.fast, strict=True):
            if not fast and vocabulary.name not in self.slow:
                self.slow.add(vocabulary.name)
                log.info(
                    "%s is encoded by tokenizers, which is slower: fastokens was not shown to give the same ids for it",
                    vocabulary.name,
                )
