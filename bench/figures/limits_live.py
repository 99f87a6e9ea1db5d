"""Long runs that create and drop tables, and the largest value, on a live server."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.bench import Bench, figure, print_table
from harness.growth import GROWTH_HEADER, growth
from harness.process import Measured, Usage, wait_until
from harness.server import Server, in_own_transactions, start_server

TABLES_AT_A_TIME = 100
VALUE_BYTES = 1_070_000_000  # The server's own buffer for a message ends at 1 GiB.
POLICY = ["--policy", "fail"]

# Each turn replaces the table t and its enum.
TURN = """DROP TABLE t; DROP TYPE mood; CREATE TYPE mood AS ENUM ('ok', 'sad');
    CREATE TABLE t (id int, m mood, a text, b text, c text); ALTER TABLE t REPLICA IDENTITY FULL;
    EXECUTE 'INSERT INTO t VALUES (1, ''ok'')'"""


@contextmanager
def _publishing_server() -> Iterator[Server]:
    with start_server() as server:
        server.sql("CREATE PUBLICATION limits FOR ALL TABLES")
        yield server


def _await_reader(server: Server) -> None:
    query = f"SELECT confirmed_flush_lsn >= '{server.flushed_position()}' FROM pg_replication_slots"
    wait_until("the reader to catch up", lambda: server.sql(query) == "t")


def _follow_turns(bench: Bench, options: list[str], mark: bytes, count: int) -> Usage:
    """`mark` is in the output once for each row."""
    printed = bench.work / "limits.out"
    with _publishing_server() as server:
        server.sql("CREATE TYPE mood AS ENUM (); CREATE TABLE t (id int); ALTER TABLE t REPLICA IDENTITY FULL")
        server.create_slot("limits")
        tail = Measured([bench.program("walsift-tail"), *server.reader_options("limits", "limits"), *options], printed)
        try:
            for done in range(0, count, TABLES_AT_A_TIME):
                turns = in_own_transactions(min(TABLES_AT_A_TIME, count - done), TURN)
                server.sql(turns, "VACUUM pg_class, pg_type, pg_depend")
                _await_reader(server)
        finally:
            tail.terminate()
        usage = tail.wait()
    if printed.read_bytes().count(mark) != count:
        raise SystemExit("walsift-tail has lost rows")
    return usage


@figure("table-churn", "walsift-tail while tables are created and dropped")
def table_churn(bench: Bench) -> None:
    count = bench.size(500)
    runs: dict[str, tuple[list[str], bytes]] = {
        "a capture, with a filter": (["--format", "capture", *POLICY, "--table", "t WHERE (id > 0)"], b"t\0\0\0\2ok"),
        "JSON": ([], b'"action":"I"'),
    }
    table = [
        [title, *growth(_follow_turns(bench, *how, count), _follow_turns(bench, *how, count * 10))]
        for title, how in runs.items()
    ]
    print_table(f"Creating and dropping {count:,} → {count * 10:,} tables", ["Output", *GROWTH_HEADER], table)


def _digest_of_value(path: Path, size: int) -> str:
    with path.open("rb") as printed:
        printed.seek(printed.read(4096).index(b"<value>"))
        digest = hashlib.md5()
        for _ in range(1000):
            digest.update(printed.read(size // 1000))
    return digest.hexdigest()


@figure("largest-value", "a value of 1 GB through each program")
def largest_value(bench: Bench) -> None:
    size, table = bench.size(VALUE_BYTES), []
    capture, printed = bench.work / "limits.capture", bench.work / "limits.out"
    with _publishing_server() as server:
        server.sql("CREATE TABLE t (id int, v text)", "ALTER TABLE t REPLICA IDENTITY FULL")
        piece = "'<value>' || left((SELECT string_agg(md5(g::text), '') FROM generate_series(1, 4) g), 93)"
        end = server.record("limits", lambda: server.sql(f"INSERT INTO t SELECT 1, repeat({piece}, {size // 100})"))
        wanted = server.sql("SELECT md5(v) FROM t")
        tail = bench.tail(server, "limits", end)
        commands = {
            "`walsift-tail --format capture`": ([*tail, "--format", "capture"], capture),
            "`walsift-tail`, as JSON": (tail, printed),
            "the same with a filter on the value": ([*tail, *POLICY, "--table", "t WHERE (v LIKE '<%')"], printed),
            "the same with `--streaming`": ([*tail, "--streaming"], printed),
            "`walsift-dump` on that capture": ([bench.program("walsift-dump"), str(capture)], printed),
        }
        for title, (command, into) in commands.items():
            usage = server.drain("limits", command, into)
            if _digest_of_value(into, size) != wanted:
                raise SystemExit(f"{title}: the value differs from the server's")
            table.append([title, f"{usage.cpu:.1f}", f"{usage.mebibytes * 2**20 / size:.1f}"])
    print_table(f"One value of {size:,} bytes", ["Program", "CPU, s", "Memory, as a multiple of it"], table)
