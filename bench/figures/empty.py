"""The bytes that the suppressor saves, beside what the server's own skipping of empty transactions sends."""

import subprocess

from harness.bench import Bench, figure, print_table
from harness.charts import draw_bars
from harness.process import wait_until
from harness.server import Server, start_server


def _read_empties(bench: Bench, server: Server, percent: int, synchronous: bool, source: list[str]) -> list[int]:
    server.create_slot("empties")
    with subprocess.Popen(
        [bench.program("empty"), server.conninfo, "empties", *source], stdout=subprocess.PIPE, text=True
    ) as child:
        server.reconfigure(f"synchronous_standby_names = '{'walsift' if synchronous else ''}'")
        state = "sync" if synchronous else "async"
        query = "SELECT sync_state FROM pg_stat_replication WHERE state = 'streaming'"
        wait_until("the reader to start", lambda: server.sql(query) == state)
        names = ["other" if n * percent % 100 < percent else "wanted" for n in range(1000)]
        changes = (
            f"BEGIN; INSERT INTO {t} VALUES (1, 'a'); UPDATE {t} SET label = 'b'; DELETE FROM {t}; COMMIT"
            for t in names
        )
        server.sql("SET synchronous_commit = on", *changes, "TRUNCATE wanted")
        sizes = [int(size) for size in child.communicate()[0].split()]
    server.reconfigure("synchronous_standby_names = ''")
    server.drop_slot("empties")
    return sizes


def _compare(bench: Bench, server: Server) -> None:
    server.sql(
        "CREATE TABLE wanted (id int PRIMARY KEY, label text)",
        "CREATE TABLE other (LIKE wanted INCLUDING ALL)",
        "CREATE PUBLICATION one FOR TABLE wanted",
        "CREATE PUBLICATION two FOR TABLE wanted, other",
    )
    version = server.version()
    sources = {"unpublished": ["one"]} | ({"filtered by walsift": ["two", "wanted"]} if version >= 15 else {})
    table, chart = [], {}
    for title, source in sources.items():
        for percent in (50,) if bench.quick else (0, 25, 50, 75, 100):
            into, out, asynchronous, definitions = _read_empties(bench, server, percent, False, source)
            _, other_out, synchronous, other_definitions = _read_empties(bench, server, percent, True, source)
            # The server repeats a Relation message whenever its cache is invalidated, so their number varies.
            if out - definitions != other_out - other_definitions:
                raise SystemExit("reading synchronously gave other changes")
            table.append(
                [f"{percent}% {title}", *(f"{size / 1000:.1f}" for size in (into, out, asynchronous, synchronous))]
            )
            chart[f"{percent}% {title}"] = {"into the suppressor": into / 1000, "out of it": out / 1000}
    header = ["Transactions", "In", "Out", "Keepalives, asynchronous", "Keepalives, synchronous"]
    print_table(f"Empty transactions on PostgreSQL {version}: kB through the suppressor", header, table)
    draw_bars(bench.charts, "empty", f"1,000 transactions on PostgreSQL {version}, in kB", chart)


@figure("empty", "bytes into and out of the suppressor")
def empty_transactions(bench: Bench) -> None:
    with start_server() as server:
        _compare(bench, server)
