"""Reading values by name, beside reading them by index."""

from harness.bench import Bench, figure, print_table
from harness.process import named_values
from harness.workloads import capture_workloads

# Two integer columns and a text column of each workload.
COLUMNS = {"narrow": ["id", "quantity", "label"], "wide": ["c21", "c26", "c27"], "many": ["id", "quantity", "label"]}


@figure("fields", "three reads by name, beside three by index")
def fields(bench: Bench) -> None:
    captures = {each: capture for each, capture in capture_workloads(bench).items() if each.name in COLUMNS}
    table = []
    for workload, capture in captures.items():
        values = named_values([bench.program("fields"), str(capture), "20", *COLUMNS[workload.name]])
        by_index, by_name = values["by index"], values["by name"]
        table.append([workload.title, f"{by_index:.0f}", f"{by_name:.0f}", f"{by_name / by_index:.2f}"])
    header = ["Workload", "By index", "By name", "Ratio (goal under 2)"]
    print_table("A stream with three reads of each row, in CPU ns a row", header, table)
