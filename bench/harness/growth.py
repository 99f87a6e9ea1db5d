"""The columns that show how a cost grows with ten times the input."""

from harness.process import Usage

GROWTH_HEADER = ["CPU, s", "Times", "Memory, MiB", "Times"]


def growth(usual: Usage, tenfold: Usage) -> list[str]:
    return [
        f"{usual.cpu:.2g} → {tenfold.cpu:.2g}",
        f"{tenfold.cpu / usual.cpu:.1f}",
        f"{usual.mebibytes:.0f} → {tenfold.mebibytes:.0f}",
        f"{tenfold.mebibytes / usual.mebibytes:.1f}",
    ]
