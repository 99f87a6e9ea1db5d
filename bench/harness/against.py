"""Compares the checkout with another revision, on this machine."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.bench import COMPARISONS, Bench, Probe, print_table
from harness.build import Build
from harness.process import named_values

ALLOWED_CHANGE = 0.10
LEAST_TURNS = 3
MOST_TURNS = 11


@dataclass
class Runs:
    """One cost in both builds. Values with the same index were measured one right after the other."""

    before: list[float] = field(default_factory=list)
    after: list[float] = field(default_factory=list)

    def changes(self) -> tuple[float, float]:
        """Between the best runs, and the median between neighbouring runs.

        One lucky run misleads the first, and a busy neighbour the second. A real slowdown shows in both.
        """
        paired = statistics.median(new / old for old, new in zip(self.before, self.after))
        return min(self.after) / min(self.before) - 1, paired - 1


def _take_turns(probe: Probe, before: Build, after: Build) -> dict[str, Runs]:
    """Both builds get more turns for as long as some cost looks worse by either measure."""
    commands = [[build.program(probe.program), *probe.arguments] for build in (before, after)]
    costs: dict[str, Runs] = defaultdict(Runs)
    for turn in range(1, MOST_TURNS + 1):
        values = {side: named_values(commands[side]) for side in ((0, 1) if turn % 2 else (1, 0))}
        for name in probe.costs or values[0]:
            costs[name].before.append(values[0][name])
            costs[name].after.append(values[1][name])
        if turn >= LEAST_TURNS and all(max(runs.changes()) <= ALLOWED_CHANGE for runs in costs.values()):
            break
    return costs


def compare(bench: Bench, before: Build, names: Sequence[str]) -> bool:
    """Prints a table for each figure, and tells whether all are within the limit."""
    doubts: dict[str, list[str]] = {"WORSE": [], "unclear": []}
    for figure in names:
        table = []
        for probe in COMPARISONS[figure](bench):
            for name, runs in _take_turns(probe, before, bench.build).items():
                verdict = ("", "unclear", "WORSE")[sum(change > ALLOWED_CHANGE for change in runs.changes())]
                changes = [f"{change:+.1%}" for change in runs.changes()]
                table.append(
                    [probe.title, name, f"{min(runs.before):.1f}", f"{min(runs.after):.1f}", *changes, verdict]
                )
                if verdict:
                    doubts[verdict].append(f"{figure}, {probe.title}, {name}: {' and '.join(changes)}")
        header = ["Case", "Cost", before.name, "Now", "Best runs", "Median of pairs", ""]
        print_table(f"{figure}, before and after", header, table)
    for verdict, measures in (("unclear", "one measure only"), ("WORSE", "both measures")):
        summary = f"\nOver {ALLOWED_CHANGE:.0%} worse than {before.name} by {measures}: {len(doubts[verdict])}"
        print(summary, *doubts[verdict], sep="\n  ")
    return not doubts["WORSE"]
