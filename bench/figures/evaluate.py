"""One evaluation of a filter, beside the server's."""

import json

from harness.bench import Bench, Probe, comparison, figure, print_table
from harness.process import named_values
from harness.server import Server, start_server

# With this many, the branch predictor cannot learn the answers.
ROWS = 100_000
EXPRESSIONS = {
    "an integer comparison": "quantity < 50",
    "four terms with LIKE and numeric": "quantity > 5 AND price < 90.5 AND label LIKE '%em 1%' AND id <> 7",
}


def _probes(bench: Bench, server: Server, rounds: int) -> list[Probe]:
    server.sql(
        "CREATE TABLE scanned (id int, quantity int, price numeric(10,2), label text)",
        "CREATE PUBLICATION scanned FOR TABLE scanned",
    )
    insert = (
        "INSERT INTO scanned SELECT g, abs(hashint4(g) % 100), abs(hashint4(-g) % 10000) / 100.0, "
        f"'item ' || abs(hashint4(g + {ROWS}) % 1000) FROM generate_series(1, {ROWS}) g"
    )
    end = server.record("scanned", lambda: server.sql(insert, "VACUUM FREEZE scanned"))
    capture = str(bench.capture(server, "scanned", end))
    return [
        Probe(title, "evaluate", [capture, expression, str(ROWS), str(rounds)], ["ns a row"])
        for title, expression in EXPRESSIONS.items()
    ]


@comparison("evaluate")
def probes(bench: Bench) -> list[Probe]:
    with start_server() as server:
        return _probes(bench, server, bench.rounds(100))


def _scan_nanoseconds(server: Server, conditions: list[str], rounds: int) -> list[float]:
    """The best time a row of a sequential scan under each condition, which take turns."""
    explains = [f"EXPLAIN (ANALYZE, TIMING false, FORMAT json) SELECT FROM scanned WHERE {c}" for c in conditions]
    plans = server.sql("SET jit = off", "SET max_parallel_workers_per_gather = 0", *explains * rounds)
    times = [plan[0]["Execution Time"] * 1e6 / ROWS for plan in json.loads("[" + plans.replace("]\n[", "],[") + "]")]
    return [min(times[i :: len(conditions)]) for i in range(len(conditions))]


@figure("evaluate", "one evaluation, beside the server's sequential scan")
def evaluate(bench: Bench) -> None:
    table = []
    with start_server() as server:
        calls = _probes(bench, server, bench.rounds(200))
        bare, *scans = _scan_nanoseconds(server, ["true", *EXPRESSIONS.values()], bench.rounds(60))
        for probe, expression, scan in zip(calls, EXPRESSIONS.values(), scans):
            values = named_values([bench.program(probe.program), *probe.arguments])
            if values["passed"] != int(server.sql(f"SELECT count(*) FROM scanned WHERE {expression}")):
                raise SystemExit(f"walsift and the server disagree on {expression}")
            ours = values["ns a row"]
            shares = [cell for theirs in (scan, scan - bare) for cell in (f"{theirs:.1f}", f"{ours / theirs:.2f}")]
            table.append([probe.title, f"{ours:.1f}", *shares])
    header = ["Filter", "walsift", "Server's scan", "Share (goal 0.33)", "Scan less a bare one", "Share of that"]
    print_table("One evaluation, in ns a row", header, table)
