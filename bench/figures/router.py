"""Many routes on one stream, and one slot beside many."""

from collections.abc import Iterator

from harness.bench import Bench, Probe, comparison, figure, print_table
from harness.process import measure, named_values
from harness.server import Server, in_own_transactions, start_server

# $1 is the route's number, and $2 the next one.
SPECS = {
    "integer =": "orders WHERE (tenant = $1)",
    "text =": "orders WHERE (account = 'account-' || $1)",
    "IN": "orders WHERE (tenant IN ($1, -$2::int))",
    "range": "orders WHERE (total >= $1 AND total < $2)",
    "AND": "orders WHERE (status = 'open' AND tenant = $1)",
    "OR": "orders WHERE (tenant = -$2::int OR (total >= $1 AND total < $2))",
}
CONSUMERS = 32


def _sizes(bench: Bench) -> list[int]:
    return [10, 10_000] if bench.quick else [10, 10_000, 100_000]


def _row_probes(bench: Bench, rounds: int) -> Iterator[Probe]:
    amounts = [str(number) for number in (bench.size(200_000), rounds, *_sizes(bench))]
    for title, spec in SPECS.items():
        yield Probe(title, "router", ["frames", spec, *amounts])
    yield Probe("integer =, fed as on a live slot", "router", ["batches", SPECS["integer ="], *amounts])


def _life_probes(bench: Bench) -> Iterator[Probe]:
    for title, spec in SPECS.items():
        yield Probe(title, "router", ["life", spec, "0", "2", *map(str, _sizes(bench)[1:])])


@comparison("router")
def row_probes(bench: Bench) -> Iterator[Probe]:
    return _row_probes(bench, 3)


comparison("route-life")(_life_probes)


@figure("router", "a row among 10 to 100,000 routes")
def router(bench: Bench) -> None:
    table = []
    for probe in _row_probes(bench, 5):
        values = named_values([bench.program(probe.program), *probe.arguments])
        for change in ("insert", "update", "move"):
            first, *others = (values[f"{change}, {size} routes"] for size in _sizes(bench))
            table.append([probe.title, change, f"{first:.0f}", *(f"{ns:.0f} ({ns / first:.1f}×)" for ns in others)])
    header = ["Filter", "Change", *(f"{size:,} routes" for size in _sizes(bench))]
    print_table("Routing, in CPU ns a row", header, table)


@figure("route-life", "the memory of a route, and the time to add, rebind and remove it")
def route_life(bench: Bench) -> None:
    costs, table = ["bytes", "us to add", "us to bind again", "us to remove"], []
    for probe in _life_probes(bench):
        values = named_values([bench.program(probe.program), *probe.arguments])
        for size in _sizes(bench)[1:]:
            table.append([probe.title, f"{size:,}", *(f"{values[f'{cost}, {size} routes']:.1f}" for cost in costs)])
    print_table("For each route", ["Filter", "Routes", *costs], table)


def _consume(bench: Bench, server: Server, end: str, slots: dict[str, list[str]]) -> tuple[float, ...]:
    """Reads each publication with its specs. Returns the CPU seconds in all, of the server and of the clients.

    The slots are read one after another, which spares them any cost of competing.
    """
    rows, server_cpu, client_cpu, printed = 0, 0.0, 0.0, bench.work / "rows"
    for publication, specs in slots.items():
        with server.copy_of("original"):
            before = server.cpu()
            command = [bench.program("router-client"), server.conninfo, "copy", publication, end, *specs]
            client_cpu += measure(command, printed).cpu
            server_cpu += server.cpu() - before
        rows += int(printed.read_text().split()[1])
    if rows != 2 * int(server.sql("SELECT count(*) FROM orders")):
        raise SystemExit("the consumers have not had each insert and each update once")
    return server_cpu + client_cpu, server_cpu, client_cpu


@figure("router-slots", f"one slot with {CONSUMERS} routes, beside {CONSUMERS} slots (PostgreSQL 15 or later)")
def router_slots(bench: Bench) -> None:
    specs = [f"orders WHERE (tenant = {i})" for i in range(CONSUMERS)]
    ways = {
        f"{CONSUMERS} slots, each with a row filter": {f"tenant_{i}": ["orders"] for i in range(CONSUMERS)},
        f"One slot with {CONSUMERS} routes": {"everything": specs},
    }
    transactions = bench.size(10_000)
    writes = f"""INSERT INTO orders SELECT n, g % {CONSUMERS}, n / 100.0, 'a note about order ' || n
        FROM generate_series(g * 5, g * 5 + 4) n;
        UPDATE orders SET total = total + 1 WHERE id BETWEEN g * 5 AND g * 5 + 4"""
    with start_server() as server:
        server.sql(
            "CREATE TABLE orders (id bigint PRIMARY KEY, tenant int, total numeric, note text)",
            "ALTER TABLE orders REPLICA IDENTITY FULL",
            "CREATE PUBLICATION everything FOR TABLE orders",
            *(f"CREATE PUBLICATION tenant_{i} FOR TABLE {spec}" for i, spec in enumerate(specs)),
        )
        end = server.record("original", lambda: server.sql(in_own_transactions(transactions, writes), "CHECKPOINT"))
        turns = [[_consume(bench, server, end, slots) for slots in ways.values()] for _ in range(bench.rounds(2))]
    table = [[title, *(f"{seconds:.2f}" for seconds in min(runs))] for title, runs in zip(ways, zip(*turns))]
    title = f"{transactions * 10:,} row changes as JSON to {CONSUMERS} consumers, in CPU seconds"
    print_table(title, ["", "Total", "Server", "Clients"], table)
