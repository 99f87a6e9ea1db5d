"""The consumer's view, and what fetching unchanged values adds."""

from functools import partial

from harness.bench import Bench, figure, print_table
from harness.process import best_of, measure
from harness.server import in_own_transactions, start_server

TABLE = "CREATE TABLE t (id int PRIMARY KEY, total bigint, note text); CREATE PUBLICATION p FOR TABLE t"


@figure("consumer", "a consumer's steps with reads by name, beside raw events with reads by index")
def view(bench: Bench) -> None:
    table, rows = [], bench.size(300_000)
    with start_server() as server:
        server.sql(TABLE)
        for each in (1, 100):
            insert = f"INSERT INTO t SELECT g * {each} + i, i, md5(g::text) FROM generate_series(1, {each}) i"
            server.sql("TRUNCATE t")
            end = server.record("s", partial(server.sql, in_own_transactions(rows // each, insert)))
            commands = {
                mode: [bench.program("consumer"), mode, server.conninfo, "copy", end] for mode in ("raw", "view")
            }
            raw, steps = best_of(bench.rounds(3), commands, partial(server.drain, "s")).values()
            table.append([f"{each}", f"{raw.cpu:.2f}", f"{steps.cpu:.2f}", f"{steps.cpu / raw.cpu:.2f}"])
            server.drop_slot("s")
    print_table(f"CPU seconds for {rows:,} inserts", ["Rows a transaction", "Raw events", "Consumer", "Times"], table)


@figure("fetch", "fetching the unchanged values of 100,000 updates, beside one SELECT of them")
def fetch(bench: Bench) -> None:
    rows = bench.size(100_000)
    with start_server() as server:
        server.sql(
            TABLE,
            "ALTER TABLE t ALTER note SET STORAGE EXTERNAL",
            f"INSERT INTO t SELECT g, 0, repeat(md5(g::text), 100) FROM generate_series(1, {rows}) g",
            "VACUUM ANALYZE t",
        )
        update = "UPDATE t SET total = 1 WHERE id > g * 100 - 100 AND id <= g * 100"
        end = server.record("s", lambda: server.sql(in_own_transactions(rows // 100, update), "VACUUM t"))
        modes = ("view-unfetched", "view")
        commands = {mode: [bench.program("consumer"), mode, server.conninfo, "copy", end] for mode in modes}
        without, fetching = best_of(bench.rounds(3), commands, partial(server.drain, "s")).values()
        psql = [server.tool("psql"), "-X", server.conninfo, "-c", "COPY (SELECT id, note FROM t) TO STDOUT"]
        select = min(measure(psql).wall for _ in range(bench.rounds(3)))
    added = fetching.wall - without.wall
    print_table(
        f"Seconds for {rows:,} updates that leave a value of 3,200 bytes unchanged",
        ["Without fetching", "With", "Added", "One SELECT", "Times"],
        [[f"{value:.2f}" for value in (without.wall, fetching.wall, added, select, added / select)]],
    )
