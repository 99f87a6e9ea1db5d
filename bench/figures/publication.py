"""What the server saves with a publication that is derived from the spec."""

from functools import partial

from harness.bench import Bench, figure, print_table
from harness.process import best_of, measure
from harness.server import Server, in_own_transactions, start_server

TABLE = "CREATE TABLE orders (tenant int, id int, total int, label text, PRIMARY KEY (tenant, id))"
ROW = "g % 20, g, g % 100, 'item ' || g"
SPEC = ["--table", "orders WHERE (tenant = 7 AND id % 3 = 1)"]


def _bytes_sent(server: Server, publication: str) -> int:
    """The messages, each with the 30 bytes of its CopyData and XLogData headers."""
    options = f"'proto_version', '1', 'publication_names', '{publication}'"
    changes = f"pg_logical_slot_peek_binary_changes('derived', NULL, NULL, {options})"
    return int(server.sql(f"SELECT sum(length(data) + 30) FROM {changes}"))


def _row(bench: Bench, title: str, statement: str) -> list[str]:
    with start_server() as server:
        server.sql(TABLE, "CREATE PUBLICATION whole FOR TABLE orders")
        creating = [*server.reader_options("derived", "derived"), "--create-publication", "--create-slot"]
        measure([bench.program("walsift-tail"), *creating, "-E", server.flushed_position(), *SPEC])
        server.sql(statement)
        end = server.flushed_position()
        commands = {name: bench.tail(server, name, end, *SPEC) for name in ("whole", "derived")}
        sent = {name: _bytes_sent(server, name) for name in commands}
        for name, command in commands.items():
            server.drain("derived", command, bench.work / f"{name}.jsonl")
        costs = best_of(bench.rounds(2), commands, partial(server.drain, "derived"))
    whole, derived = ((bench.work / f"{name}.jsonl").read_bytes() for name in commands)
    if not whole or whole != derived:
        raise SystemExit("the derived publication has changed the output")
    return [
        title,
        f"{sent['whole'] / 1e6:.1f} → {sent['derived'] / 1e6:.2f}",
        f"{sent['derived'] / sent['whole']:.3f}",
        f"{costs['whole'].wall:.2f} → {costs['derived'].wall:.2f}",
    ]


@figure("publication", "a derived publication that keeps one row in twenty (PostgreSQL 15 or later)")
def publication(bench: Bench) -> None:
    workloads = {
        "one bulk insert": f"INSERT INTO orders SELECT {ROW} FROM generate_series(1, {bench.size(500_000)}) g",
        "small transactions": in_own_transactions(bench.size(100_000), f"INSERT INTO orders VALUES ({ROW})"),
    }
    print_table(
        "The whole table → a derived publication that keeps one row in twenty",
        ["Workload", "Sent, MB", "Share (goal 0.1)", "Time to drain, s"],
        [_row(bench, title, statement) for title, statement in workloads.items()],
    )
