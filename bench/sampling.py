# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Takes interleaved samples, and files each under where the two CPUs were at the time.

A hypervisor moves virtual CPUs between threads of one core (siblings), cores that share a cache
(near) and cores that do not (far), which changes every figure severalfold. The cache-line latency
before and after a sample tells which.
"""

import statistics
import sys
import time
from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from pair import Failure
from rows import Row
from tools import Machine, Measure, Missing

PLACEMENTS = ("siblings", "near", "far")
TRIES = 3


@dataclass
class Samples:
    machine: Machine
    limits_ns: Sequence[int]  # between one placement and the next
    values: dict[tuple[Measure, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    lines: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    missing: set[Measure] = field(default_factory=set)
    failed: set[Measure] = field(default_factory=set)
    rounds: int = 0

    def median(self, measure: Measure, placement: str) -> float | None:
        values = self.values[measure, placement]
        return statistics.median(values) if values else None

    def placement(self) -> str:
        ns = self.machine.floor("line")
        placement = PLACEMENTS[bisect(self.limits_ns, ns)]
        self.lines[placement].append(ns)
        return placement

    def take(self, measure: Measure) -> None:
        """Adds a sample, unless the CPUs move during every try."""
        if measure in self.missing | self.failed:
            return
        before = self.placement()
        for _ in range(TRIES):
            try:
                value = measure.take(self.machine)
            except Missing:
                self.missing.add(measure)
                return
            except Failure as failure:
                print(f"\n{measure.source}, {measure.what}: {failure}", file=sys.stderr)
                self.failed.add(measure)
                return
            after = self.placement()
            if after == before:
                self.values[measure, after].append(value)
                return
            before = after

    def collect(self, rows: Sequence[Row], repeats: int, seconds: float) -> None:
        """Goes round the rows, so that a figure and its references are taken side by side.

        Time goes to the goals first: rows without one take part in every other round. No row
        starts after `seconds`, except in the first round.
        """
        deadline = time.monotonic() + seconds
        has_goals = any(row.goals for row in rows)
        for self.rounds in range(1, repeats + 1):
            taken: set[Measure] = set()
            for row in rows:
                if self.rounds > 1 and time.monotonic() > deadline:
                    return
                if has_goals and not row.goals and self.rounds % 2 == 0:
                    continue
                if sys.stderr.isatty():
                    print(f"\r\033[Kround {self.rounds}: {row.name}\r", end="", file=sys.stderr)
                for measure in (row.subject, *row.references):
                    if measure not in taken:
                        taken.add(measure)
                        self.take(measure)
