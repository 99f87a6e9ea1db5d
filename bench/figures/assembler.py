"""Huge streamed transactions, from generated input."""

from harness.bench import Bench, figure, print_table
from harness.process import best, measure

# Rows, transactions that are open at once, and subtransactions.
CASES = [
    (1_000_000, 1, 0),
    (10_000_000, 1, 0),
    (1_000_000, 1, 100_000),
    (10_000_000, 1, 1_000_000),
    (1_000_000, 1_000, 0),
    (10_000_000, 1_000, 0),
    (10_000_000, 10_000, 0),
]


@figure("assembler", "time and memory of huge streamed transactions")
def assembler(bench: Bench) -> None:
    table, printed = [], bench.work / "assembler.out"
    for rows, transactions, subtransactions in CASES:
        sizes = [bench.size(rows), bench.size(transactions), subtransactions and bench.size(subtransactions)]
        command = [bench.program("assembler"), *map(str, sizes)]
        usage = best(measure(command, printed) for _ in range(bench.rounds(2)))
        megabytes = [f"{float(line.split()[1]) / 1e6:,.0f}" for line in printed.read_text().splitlines()]
        times = [f"{usage.cpu - usage.kernel_cpu:.2f}", f"{usage.kernel_cpu:.2f}"]
        table.append([f"{sizes[1]:,}", f"{sizes[2]:,}", *megabytes, *times, f"{usage.mebibytes:.0f}"])
    header = ["Open transactions", "Subtransactions", "Input, MB", "Spilled, MB", "User, s", "System, s", "Peak, MiB"]
    print_table("Streamed transactions of 200-byte rows; a tenth of the subtransactions roll back", header, table)
