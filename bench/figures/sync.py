"""Table sync, beside CREATE SUBSCRIPTION and psql."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from harness.bench import Bench, figure, print_table
from harness.process import best_of
from harness.server import Server, start_server

WORKERS = (2, 8)
HEADER = ["Tables", *(f"{count} workers" for count in WORKERS)]
# Finished workers leave their slots and origins a little after the next ones start.
SETTINGS = [
    "max_worker_processes = 40",
    "max_logical_replication_workers = 32",
    "max_wal_senders = 64",
    "max_replication_slots = 64",
]
PUBLISH = "CREATE PUBLICATION p FOR ALL TABLES"


def _growing_tables(counts: Sequence[int], *databases: Server) -> Iterator[int]:
    """Gives each count once the databases have that many empty tables."""
    for have, want in zip([0, *counts], counts):
        for database in databases:
            database.sql(*(f"CREATE TABLE t{i} (id int PRIMARY KEY, v text)" for i in range(have, want)))
        yield want


def _subscribe(server: Server, subscriber: Server, workers: int) -> float:
    server.reconfigure(f"max_sync_workers_per_subscription = {workers}")
    start = time.perf_counter()
    server.create_slot("s")  # A subscription within one cluster cannot create its own slot.
    subscriber.sql(
        f"CREATE SUBSCRIPTION s CONNECTION '{server.conninfo}' PUBLICATION p WITH (create_slot = false)",
        """DO $$ BEGIN WHILE EXISTS (SELECT FROM pg_subscription_rel WHERE srsubstate <> 'r') LOOP
            PERFORM pg_sleep(0.02); COMMIT; END LOOP; END $$""",
    )
    seconds = time.perf_counter() - start
    subscriber.sql("SET client_min_messages = warning", "DROP SUBSCRIPTION s")
    for slot in server.sql("SELECT slot_name FROM pg_replication_slots").split():
        server.drop_slot(slot)
    time.sleep(5)  # The launcher starts at most one subscription in each wal_retrieve_retry_interval.
    return seconds


@figure("sync-builtin", "CREATE SUBSCRIPTION on many empty tables, as a baseline for sync-tables")
def builtin(bench: Bench) -> None:
    with start_server() as server:
        origins = ["max_active_replication_origins = 64"] if server.version() >= 18 else []
    with start_server(*SETTINGS, *origins, "synchronous_commit = on") as server:
        server.sql(PUBLISH, "CREATE DATABASE subscriber")
        subscriber = replace(server, conninfo=server.conninfo + " dbname=subscriber")
        table = [
            [f"{count:,}", *(f"{_subscribe(server, subscriber, workers) * 1000:,.0f}" for workers in WORKERS)]
            for count in _growing_tables([10] if bench.quick else [10, 100, 1000], server, subscriber)
        ]
    print_table("CREATE SUBSCRIPTION, in ms, one run. It also writes to a subscriber.", HEADER, table)


def _snapshot(bench: Bench, server: Server, *options: str) -> list[str]:
    return [bench.program("walsift-tail"), *server.reader_options("p", "s"), "--snapshot", "-E", "0/1", *options]


@figure("sync-tables", "walsift-tail --snapshot on up to 10,000 empty tables")
def tables(bench: Bench) -> None:
    table, rounds = [], bench.rounds(3)
    with start_server(*SETTINGS, "synchronous_commit = on") as server:
        server.sql(PUBLISH)
        commands = {workers: _snapshot(bench, server, "-j", str(workers)) for workers in WORKERS}
        for count in _growing_tables([10, 100] if bench.quick else [10, 100, 1000, 10000], server):
            before = server.cpu()
            costs = best_of(rounds, commands, partial(server.copy, "s")).values()
            server_cpu = (server.cpu() - before) / rounds / len(WORKERS)
            table.append(
                [f"{count:,}", *(f"{seconds * 1000:,.0f}" for seconds in (*(c.wall for c in costs), server_cpu))]
            )
    print_table("walsift-tail --snapshot, in ms from its start to its exit", [*HEADER, "Server CPU a run"], table)


@figure("sync-rows", "walsift-tail --snapshot on 10 million rows, beside psql's COPY TO STDOUT")
def rows(bench: Bench) -> None:
    table, counts = [], [bench.size(1_000_000), bench.size(10_000_000)]
    with start_server(*SETTINGS) as server:
        server.sql(
            PUBLISH, "CREATE TABLE big (id bigint, account int, amount numeric(12,2), note text, at timestamptz)"
        )
        commands = {"psql": [server.tool("psql"), "-X", server.conninfo, "-c", "COPY big TO STDOUT"]}
        for options in ("-j 1", "-j 2", "-j 2 --format capture"):
            commands[options] = _snapshot(bench, server, *options.split())
        for have, want in zip([0, *counts], counts):
            server.sql(
                f"""INSERT INTO big SELECT g, g % 1000, g / 100.0, md5(g::text),
                    '2024-01-01'::timestamptz + g * interval '1 second' FROM generate_series({have + 1}, {want}) g""",
                "VACUUM (FREEZE, ANALYZE) big",
                "CHECKPOINT",
            )
            for name, cost in best_of(bench.rounds(2), commands, partial(server.copy, "s")).items():
                table.append([f"{want:,}", name, f"{cost.wall * 1000:,.0f}", f"{cost.mebibytes:.1f}"])
    print_table("Copying one table to /dev/null", ["Rows", "Program", "Time, ms", "Memory, MiB"], table)
