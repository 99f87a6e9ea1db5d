"""Compares the checkout with another revision, on this machine."""

from collections.abc import Sequence

from harness.bench import COMPARISONS, Bench, Probe, print_table
from harness.build import Build
from harness.process import named_values

WORST_RATIO = 1.10
LEAST_TURNS = 3
MOST_TURNS = 9


def _best_costs(probe: Probe, before: Build, after: Build) -> dict[str, list[float]]:
    """The least of each cost in both builds, which take turns.

    Other work on the machine only ever adds time. So while a cost looks worse, both builds get more turns.
    """
    commands = [[build.program(probe.program), *probe.arguments] for build in (before, after)]
    best: dict[str, list[float]] = {}
    for turn in range(1, MOST_TURNS + 1):
        for side in (0, 1) if turn % 2 else (1, 0):
            values = named_values(commands[side])
            for name in probe.costs or values:
                pair = best.setdefault(name, [float("inf")] * 2)
                pair[side] = min(pair[side], values[name])
        if turn >= LEAST_TURNS and all(new <= old * WORST_RATIO for old, new in best.values()):
            break
    return best


def compare(bench: Bench, before: Build, names: Sequence[str]) -> bool:
    """Prints a table for each figure, and tells whether all are within the limit."""
    worse = []
    for figure in names:
        table = []
        for probe in COMPARISONS[figure](bench):
            for name, (old, new) in _best_costs(probe, before, bench.build).items():
                too_slow = new > old * WORST_RATIO
                change = f"{new / old - 1:+.1%}"
                table.append([probe.title, name, f"{old:.1f}", f"{new:.1f}", change, "WORSE" if too_slow else ""])
                if too_slow:
                    worse.append(f"{figure}, {probe.title}, {name}: {change}")
        print_table(f"{figure}, before and after", ["Case", "Cost", before.name, "Now", "Change", ""], table)
    print(f"\nFigures over {WORST_RATIO - 1:.0%} worse than {before.name}: {len(worse)}", *worse, sep="\n  ")
    return not worse
