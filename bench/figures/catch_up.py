"""Reading a backlog through SQL, beside the server's own COPY of it."""

from dataclasses import replace
from functools import partial

from figures.live import recvlogical, server_with_tcp
from harness.bench import Bench, figure, print_table
from harness.process import Usage, best_of
from harness.server import in_own_transactions, start_server
from harness.workloads import NARROW_ROW, WORKLOADS, Workload

IN_HUNDREDS = replace(
    WORKLOADS[0],
    title="narrow, in transactions of 100",
    write=lambda server, size: server.sql(
        *(
            f"INSERT INTO narrow SELECT {NARROW_ROW} FROM generate_series({first}, {first + 99}) g"
            for first in range(0, size, 100)
        )
    ),
)


def _times(bench: Bench, workload: Workload) -> dict[str, Usage]:
    with server_with_tcp(bench) as local:
        end = workload.record(bench, local)
        server = replace(local, conninfo=local.conninfo + " host=127.0.0.1")
        options = f"'proto_version', '1', 'publication_names', '{workload.name}'"
        changes = f"SELECT lsn, data FROM pg_logical_slot_peek_binary_changes('copy', '{end}', NULL, {options})"
        commands = {
            "copy": [server.tool("psql"), "-X", server.conninfo, "-c", f"COPY ({changes}) TO STDOUT (FORMAT binary)"],
            "pg_recvlogical": recvlogical(server, workload.name, end),
            "one": bench.tail(server, workload.name, end, "--catch-up", "-j", "1"),
            "two": bench.tail(server, workload.name, end, "--catch-up", "-j", "2"),
        }
        return best_of(bench.rounds(2), commands, partial(local.drain, workload.name))


def _memory_for_large_backlog(bench: Bench) -> list[str]:
    rows = "INSERT INTO large SELECT i, repeat(md5(i::text), 56) FROM generate_series(1, 1000) i"
    with start_server() as server:
        server.sql("CREATE TABLE large (id int, v text)", "CREATE PUBLICATION large FOR TABLE large")
        parts = [in_own_transactions(bench.size(100), rows), "CHECKPOINT"] * 12
        end = server.record("large", lambda: server.sql(*parts))
        size = server.sql(f"SELECT '{end}' - confirmed_flush_lsn FROM pg_replication_slots")
        used = server.drain("large", bench.tail(server, "large", end, "--catch-up"))
    return [f"{int(size) / 1e9:.1f}", f"{used.wall:.1f}", f"{used.mebibytes:.0f}"]


@figure("catch-up", "walsift-tail --catch-up, beside the server's own COPY of the changes")
def catch_up(bench: Bench) -> None:
    table = []
    for workload in (WORKLOADS[0], IN_HUNDREDS, *WORKLOADS[1:3]):
        copy, peer, one, two = (used.wall for used in _times(bench, workload).values())
        cells = (copy, peer, one, one / copy, one / peer, two, two / copy)
        table.append([workload.title, *(f"{cell:.2f}" for cell in cells)])
    header = ["Workload", "`COPY`, s", "`pg_recvlogical`, s", "`-j 1`, s", "Of `COPY`", "Of `pg_recvlogical`"]
    title = "Catching up as JSON over TCP (goals: 1.3 of COPY, for narrow 0.2 of pg_recvlogical; with two, under 1)"
    print_table(title, [*header, "`-j 2`, s", "Of `COPY`"], table)
    title = "A large backlog (goal: 100 MiB)"
    print_table(title, ["WAL, GB", "Time, s", "Client memory, MiB"], [_memory_for_large_backlog(bench)])
