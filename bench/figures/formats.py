"""Writing a capture from memory in each output format."""

from harness.bench import Bench, figure, print_table
from harness.process import named_values
from harness.workloads import WORKLOADS, capture_workloads

BASELINE = "our own lines"
GOALS = {"wal2json's format 1": "0.5", "Debezium without schemas": "0.5", "Debezium with schemas": ""}


@figure("formats", "wal2json's format 1 and Debezium's records, beside our own lines")
def formats(bench: Bench) -> None:
    captures = capture_workloads(bench).values()
    rates = [named_values([bench.program("formats"), str(capture), str(bench.rounds(12))]) for capture in captures]

    table = [[f"{BASELINE}, GB a CPU second", "", *(f"{row[BASELINE] / 1e9:.2f}" for row in rates)]]
    for name, goal in GOALS.items():
        ratios = [(row[name] / row[BASELINE], row[f"{name}, alone"] / row[f"{BASELINE}, alone"]) for row in rates]
        table.append([name, goal, *(f"{whole:.2f} ({alone:.2f})" for whole, alone in ratios)])
    allocations = [sum(row[f"{name}, allocations"] for name in (BASELINE, *GOALS)) for row in rates]
    table.append(["allocations in the second half", "0", *(f"{count:.0f}" for count in allocations)])
    title = "Bytes a CPU second, as multiples of our own lines (in brackets without the parser's time)"
    print_table(title, ["", "Goal", *(each.title for each in WORKLOADS)], table)
