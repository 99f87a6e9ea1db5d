"""Routes that join, copies that resume, and row memory."""

import shutil
import statistics
import subprocess
import time
from functools import partial

from harness.bench import Bench, figure, print_table
from harness.process import best_of, measure, named_values, wait_until
from harness.server import Server, in_own_transactions, start_server

LINE_BYTES = 280  # About what walsift-tail writes for a row of the table.


def _fill(server: Server, rows: int, tenants: int) -> None:
    server.sql(
        "CREATE TABLE t (id int, total bigint, note text, tenant int)",
        f"INSERT INTO t SELECT g, 0, md5(g::text), g % {tenants} FROM generate_series(1, {rows}) g",
        "ALTER TABLE t ADD PRIMARY KEY (id)",
        "VACUUM (FREEZE, ANALYZE) t",
    )


def _start_over(bench: Bench, server: Server) -> None:
    server.drop_slot("s")
    shutil.rmtree(bench.work / "state", ignore_errors=True)


def _routes(bench: Bench, server: Server, end: str, *counts: int) -> list[str]:
    return [bench.program("join"), server.conninfo, str(bench.work / "state"), end, *map(str, counts)]


@figure("join", "routes that join a running stream, on a table that is being written to")
def join(bench: Bench) -> None:
    table, rows, tenants = [], bench.size(200_000), bench.size(2000) + 1
    script = bench.work / "update.sql"
    script.write_text(f"\\set id random(1, {rows})\nUPDATE t SET total = total + 1 WHERE id = :id;\n")
    with start_server("synchronous_commit = on") as server:
        server.sql("CREATE PUBLICATION p FOR ALL TABLES")
        _fill(server, rows, tenants)
        server.sql("CREATE INDEX ON t (tenant)")
        commands = {
            1: _routes(bench, server, "0/0", 1, 41, 1),
            tenants - 1: _routes(bench, server, "0/0", 1, 1, tenants - 1),
        }
        pgbench = [server.tool("pgbench"), "-n", "-R", "1000", "-T", "600", "-f", str(script), server.conninfo]
        with subprocess.Popen(pgbench, stdout=subprocess.DEVNULL) as load:
            try:
                for each, command in commands.items():
                    times = [seconds * 1000 for name, seconds in named_values(command).items() if "join" in name]
                    table.append(
                        [f"{each:,}", f"{len(times)}", f"{statistics.median(times):,.0f}", f"{max(times):,.0f}"]
                    )
                    _start_over(bench, server)
            finally:
                load.terminate()
    title = f"From adding routes to their Synced, over {rows:,} rows and 1,000 updates a second"
    print_table(title, ["Routes at once", "Joins", "Median, ms", "Longest, ms"], table)


def _rows_read(server: Server) -> int:
    others = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'walsift'"
    wait_until("the copy's connections to end", lambda: server.sql(others) == "0")
    return int(server.sql("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 't'"))


@figure("resume", "a copy that can resume, beside psql's COPY, and one that is killed three times")
def resume(bench: Bench) -> None:
    rows, out = bench.size(5_000_000), bench.work / "resumed"
    with start_server() as server:
        server.sql("CREATE PUBLICATION p FOR ALL TABLES")
        _fill(server, rows, 1000)
        commands = {
            "psql": [server.tool("psql"), "-X", server.conninfo, "-c", "COPY t TO STDOUT"],
            "in order": [server.tool("psql"), "-X", server.conninfo, "-c", "COPY (TABLE t ORDER BY id) TO STDOUT"],
            "consumer": [bench.program("consumer"), "copy", server.conninfo, "s", "0/1"],
        }
        psql, in_order, consumer = best_of(bench.rounds(3), commands, partial(server.copy, "s")).values()

        before = _rows_read(server)
        tail = [
            bench.program("walsift-tail"),
            *server.reader_options("p", "s"),
            "--snapshot",
            "-f",
            str(out),
            "-E",
            "0/1",
        ]
        for quarter in (1, 2, 3):
            with subprocess.Popen(tail) as doomed:
                wait_until("the file", lambda: out.exists() and out.stat().st_size > LINE_BYTES * rows * quarter / 4)
                doomed.kill()
            _rows_read(server)
        measure(tail)
        read = _rows_read(server) - before
    print_table(
        f"Copying {rows:,} rows in the order of their key",
        ["psql, s", "psql in order, s", "Consumer, s", "Times psql", "Rows read with three kills, in tables"],
        [
            [
                f"{value:.2f}"
                for value in (psql.wall, in_order.wall, consumer.wall, consumer.wall / psql.wall, read / rows)
            ]
        ],
    )


def _run_routes(bench: Bench, server: Server, end: str, routes: int) -> tuple[float, float]:
    """The seconds, and the most MiB of heap."""
    command, start = _routes(bench, server, end, routes), time.perf_counter()
    heap = named_values(command)["heap"]
    return time.perf_counter() - start, heap


@figure("row-memory", "10,000 routes over 10 million remembered rows, beside REPLICA IDENTITY FULL")
def row_memory(bench: Bench) -> None:
    table, rows, routes, updates = [], bench.size(10_000_000), bench.size(10_000), bench.size(500_000)
    # One update in ten moves its row to another tenant.
    update = f"""UPDATE t SET total = g, tenant = (tenant + (id % 10 = 0)::int) % {routes}
        WHERE id = ANY (ARRAY(SELECT 1 + (g * 100 + i)::bigint * 7919 % {rows} FROM generate_series(1, 100) i))"""
    with start_server() as server:
        server.sql("CREATE PUBLICATION p FOR ALL TABLES")
        _fill(server, rows, routes)
        for identity in ("DEFAULT", "FULL"):
            server.sql(f"ALTER TABLE t REPLICA IDENTITY {identity}", "CHECKPOINT")
            copy, heap = _run_routes(bench, server, "0/1", routes)
            # The first change lets the store drop its undo log of the copy, which belongs to the copy's cost.
            server.sql(in_own_transactions(1, update))
            copy += _run_routes(bench, server, server.flushed_position(), routes)[0]
            drains = []
            for _ in range(bench.rounds(2)):
                server.sql(in_own_transactions(updates // 100, update), "CHECKPOINT")
                drains.append(_run_routes(bench, server, server.flushed_position(), routes))
            stored = sum(file.stat().st_size for file in (bench.work / "state").iterdir()) / 2**20
            costs = (copy, min(drains)[0], max(heap, *(used for _, used in drains)), stored)
            table.append([identity, *(f"{value:.1f}" for value in costs)])
            _start_over(bench, server)
    title = f"{routes:,} routes, {rows:,} rows and {updates:,} scattered updates"
    print_table(title, ["Replica identity", "Copy, s", "Updates, s", "Heap, MiB", "State, MiB"], table)
