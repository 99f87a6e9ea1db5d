"""What a change of columns costs on a table with many partitions."""

import shutil

from harness.bench import Bench, figure, print_table
from harness.process import measure
from harness.server import Server, start_server


def _follow_columns(bench: Bench, server: Server, count: int, via_root: bool) -> list[float]:
    """The seconds that tail and the mirror take, after each of the two statements and a write to every partition."""
    server.sql(
        "CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id)",
        *(f"CREATE TABLE t{i} PARTITION OF t FOR VALUES FROM ({i}) TO ({i + 1})" for i in range(count)),
        f"INSERT INTO t SELECT g, 0 FROM generate_series(0, {count - 1}) g",
        f"CREATE PUBLICATION p FOR TABLE t WITH (publish_via_partition_root = {via_root})",
    )
    folder = bench.work / "columns"
    folder.mkdir()
    commands = [
        [bench.program("walsift-tail"), *server.reader_options("p", "tail"), "--snapshot", "-f", f"{folder}/out"],
        [bench.program("walsift-mirror"), *server.reader_options("p", "mirror"), f"{folder}/mirror.db"],
    ]
    for command in commands:
        measure([*command, "-E", "0/1"])
    for change in ("ADD w int", "DROP w"):
        server.sql(f"ALTER TABLE t {change}", "UPDATE t SET v = v + 1")
    end = server.flushed_position()
    seconds = [measure([*command, "-E", end]).wall for command in commands]
    for slot in ("tail", "mirror"):
        server.drop_slot(slot)
    server.sql("DROP PUBLICATION p", "DROP TABLE t")
    shutil.rmtree(folder)
    return seconds


@figure("migrations", "ADD COLUMN and DROP COLUMN on 100 and 1,000 partitions")
def columns(bench: Bench) -> None:
    table = []
    with start_server("max_locks_per_transaction = 256") as server:
        for via_root in (True, False):
            few, many = (_follow_columns(bench, server, bench.size(count), via_root) for count in (100, 1000))
            for name, less, more in zip(("walsift-tail", "walsift-mirror"), few, many):
                published = "the root" if via_root else "each partition"
                table.append([published, name, f"{less:.2f}", f"{more:.2f}", f"{more / less:.1f}"])
    print_table("Seconds to follow both statements", ["Published as", "Program", "100", "1,000", "Times"], table)
