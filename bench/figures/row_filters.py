"""Our row filter beside the server's, on four workloads from PostgreSQL's own development."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from harness.bench import Bench, Probe, comparison, figure, print_table
from harness.charts import draw_bars
from harness.process import best_of, named_values
from harness.server import Server, in_own_transactions, start_server

PASSING = (100, 50, 0)
ROW = "g, g % 100, 'item ' || g"


@dataclass(frozen=True)
class Workload:
    title: str
    tables: int
    statement: str

    def spec(self, passing: int | None = None) -> str:
        where = "" if passing is None else f" WHERE (bucket < {passing})"
        return ", ".join(f"f{n}{where}" for n in range(self.tables))


def _workloads(bench: Bench) -> list[Workload]:
    insert = f"INSERT INTO f0 VALUES ({ROW})"
    spread = "EXECUTE format('INSERT INTO f%s VALUES ($1, $1 %% 100, $2)', g / 7 % 100) USING g, 'item ' || g"
    alter = "EXECUTE 'ALTER TABLE f0 SET (fillfactor = ' || 90 + g % 2 || ')'"
    return [
        Workload(
            "(a) one bulk insert", 1, f"INSERT INTO f0 SELECT {ROW} FROM generate_series(1, {bench.size(150000)}) g"
        ),
        Workload("(b) small transactions", 1, in_own_transactions(bench.size(30000), insert)),
        Workload("(c) over 100 tables", 100, in_own_transactions(bench.size(30000), spread)),
        Workload("(d) DDL between changes", 1, in_own_transactions(bench.size(1000), f"{insert}; COMMIT; {alter}")),
    ]


@contextmanager
def _recorded(workload: Workload, *publications: str) -> Iterator[tuple[Server, str]]:
    """A server whose slot "filters" holds the workload, and the position after that."""
    with start_server() as server:
        server.sql(
            *(f"CREATE TABLE f{n} (id int, bucket int, label text)" for n in range(workload.tables)),
            *(f"ALTER TABLE f{n} REPLICA IDENTITY FULL" for n in range(workload.tables)),
            f"CREATE PUBLICATION filters FOR TABLE {workload.spec()}",
            *publications,
        )
        yield server, server.record("filters", lambda: server.sql(workload.statement))


def _replay(bench: Bench, server: Server, end: str, workload: Workload) -> Probe:
    """The filter costs less than live runs differ by, so it is also timed without the server."""
    capture = bench.capture(server, "filters", end)
    return Probe(workload.title, "filter-cost", [str(capture), workload.spec(100), "60"])


@comparison("row-filters")
def probes(bench: Bench) -> Iterator[Probe]:
    for workload in _workloads(bench):
        with _recorded(workload) as (server, end):
            probe = _replay(bench, server, end, workload)
        yield probe


@figure("row-filters", "our row filter, beside the server's (PostgreSQL 15 or later)")
def row_filters(bench: Bench) -> None:
    table, overheads, chart = [], [], {}
    for workload in _workloads(bench):
        filtered = [f"CREATE PUBLICATION p{passing} FOR TABLE {workload.spec(passing)}" for passing in PASSING]
        with _recorded(workload, *filtered) as (server, end):
            commands = {"none": bench.tail(server, "filters", end, "--format", "capture")}
            for passing in PASSING:
                commands[f"server {passing}"] = bench.tail(server, f"p{passing}", end, "--format", "capture")
                ours = ["--policy", "fail", "--table", workload.spec(passing)]
                commands[f"walsift {passing}"] = commands["none"] + ours
            costs = best_of(bench.rounds(3), commands, partial(server.drain, "filters"))
            probe = _replay(bench, server, end, workload)

        base = costs["none"]
        shares = {name: cost.wall / base.wall for name, cost in costs.items()}
        for side in ("server", "walsift"):
            table.append(
                [workload.title, side, f"{base.wall:.2f} s", *(f"{shares[f'{side} {p}']:.2f}" for p in PASSING)]
            )
        for passing in PASSING:
            chart[f"{workload.title}, {passing}% pass"] = {s: shares[f"{s} {passing}"] for s in ("walsift", "server")}
        replayed = named_values([bench.program(probe.program), *probe.arguments])
        extras = (
            costs["walsift 100"].cpu - base.cpu,
            (replayed["us with the spec"] - replayed["us without the spec"]) / 1e6,
        )
        overheads.append([workload.title, *(f"{extra * 1000:+.2f} ms, {extra / base.wall:+.2%}" for extra in extras)])
    header = ["Workload", "Filter in", "No filter", *(f"{passing}% pass" for passing in PASSING)]
    print_table("Row filters: time to drain, as a share of the time without a filter", header, table)
    title = "Row filters: the CPU that ours adds when it passes everything, and its share of the drain's time (goal 1%)"
    print_table(title, ["Workload", "Live", "The same payloads from memory"], overheads)
    draw_bars(bench.charts, "row-filters", "Time to drain with a row filter, as a share of none", chart)
