"""walsift-mirror, on many rows and on many tables."""

import sqlite3
from contextlib import closing

from harness.bench import Bench, figure, print_table
from harness.growth import GROWTH_HEADER, growth
from harness.process import Usage, measure
from harness.server import in_own_transactions, start_server

PUBLISH = "CREATE PUBLICATION p FOR ALL TABLES"


@figure("mirror", "rows that walsift-mirror applies in a CPU second", ["libsqlite3-dev"])
def mirror_rows(bench: Bench) -> None:
    table, rows, path = [], bench.size(500_000), bench.work / "mirror.db"
    fill = f"SELECT g, 0, repeat('x', 84) FROM generate_series(1, {rows}) g"
    scattered = f"UPDATE keyed SET n = n + 1 WHERE id = 1 + g * 7919 % {rows}"
    works = [
        ("The first copy", rows, f"INSERT INTO keyed {fill}"),
        ("One update", rows // 2, f"UPDATE keyed SET n = 1 WHERE id <= {rows // 2}"),
        ("Transactions that each update one scattered row", rows // 10, in_own_transactions(rows // 10, scattered)),
        ("One insert into a table without a key", rows, f"INSERT INTO keyless {fill}"),
        ("One delete from that", rows // 2, f"DELETE FROM keyless WHERE id <= {rows // 2}"),
    ]
    totals = "SELECT count(*), sum(n), (SELECT count(*) FROM keyless) FROM keyed"
    with start_server() as server:
        server.sql("CREATE TABLE keyed (id int PRIMARY KEY, n int, filler text)", "CREATE TABLE keyless (LIKE keyed)")
        server.sql("ALTER TABLE keyless REPLICA IDENTITY FULL", PUBLISH)
        for title, count, statement in works:
            server.sql(statement)
            options = [*server.reader_options("p", "s"), "-E", server.flushed_position()]
            usage = measure([bench.program("walsift-mirror"), *options, str(path)])
            with closing(sqlite3.connect(path)) as mirror:
                if "|".join(map(str, mirror.execute(totals).fetchone())) != server.sql(totals):
                    raise SystemExit("the mirror differs from the server")
            table.append([title, f"{count:,}", f"{round(count / usage.cpu, -3):,.0f}"])
    print_table("The mirror", ["Work", "Rows", "Rows a CPU second"], table)


def _copy_tables(bench: Bench, count: int) -> Usage:
    path = bench.work / f"mirror-{count}.db"
    with start_server() as server:
        server.sql(PUBLISH)
        make = "EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY, v int); INSERT INTO t%s VALUES (1)', g, g)"
        server.sql(in_own_transactions(count, make))
        options = [*server.reader_options("p", "s"), "-E", server.flushed_position()]
        usage = measure([bench.program("walsift-mirror"), *options, str(path)])
    with closing(sqlite3.connect(path)) as mirror:
        if any(mirror.execute(f"SELECT id FROM t{i + 1}").fetchall() != [(1,)] for i in range(count)):
            raise SystemExit("the mirror has lost rows")
    return usage


@figure("mirror-tables", "a mirror's first copy of many tables", ["libsqlite3-dev"])
def mirror_tables(bench: Bench) -> None:
    count = bench.size(500)
    row = growth(_copy_tables(bench, count), _copy_tables(bench, count * 10))
    print_table(f"A mirror's first copy of {count:,} → {count * 10:,} tables", GROWTH_HEADER, [row])
