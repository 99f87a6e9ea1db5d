"""Each dimension of the input at a large size, and at ten times that. The captures are generated."""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from harness.bench import Bench, figure, print_table
from harness.growth import GROWTH_HEADER, growth
from harness.process import Usage, best, measure

Messages = Iterator[bytes]
FIRST_OID = 16384
INT4, TEXT = 23, 25


def relation(table: int, columns: Sequence[str] = ("id", "v"), xid: bytes = b"") -> bytes:
    described = b"".join(
        struct.pack(f">B{len(name) + 1}sIi", name == "id", name.encode(), INT4 if name == "id" else TEXT, -1)
        for name in columns
    )
    return b"R%s%spublic\0t%d\0d%s%s" % (xid, u32(FIRST_OID + table), table, struct.pack(">H", len(columns)), described)


def insert(table: int, values: Sequence[bytes] = (b"1", b"one"), xid: bytes = b"") -> bytes:
    row = b"".join(b"t" + u32(len(value)) + value for value in values)
    return b"I" + xid + u32(FIRST_OID + table) + b"N" + struct.pack(">H", len(values)) + row


def u32(number: int) -> bytes:
    return struct.pack(">I", number)


def commit_fields(xid: int) -> bytes:
    return struct.pack(">BQQQ", 0, xid * 100, xid * 100 + 10, 0)


def transaction(changes: Iterable[bytes]) -> Messages:
    return chain([b"B" + struct.pack(">QQI", 100000, 0, 1000)], changes, [b"C" + commit_fields(1000)])


def one_value(size: int) -> Messages:
    return transaction([relation(0), insert(0, [b"1", b'a "quoted" word, ok\n' * (size // 20)])])


def changing_columns(count: int) -> Messages:
    """A column is renamed 1,000 times, with a row after each."""
    kept = [f"column_{i}" for i in range(count - 2)]
    definitions = [relation(0, ["id", name, *kept]) for name in ("before", "after")]
    row = insert(0, [b"1"] * count)
    return transaction(message for i in range(1000) for message in (definitions[i % 2], row))


def tables(count: int) -> Messages:
    return transaction(message for table in range(count) for message in (relation(table), insert(table)))


def truncate(count: int) -> Messages:
    oids = b"".join(u32(FIRST_OID + table) for table in range(count))
    return transaction(chain(map(relation, range(count)), [b"T" + u32(count) + b"\0" + oids]))


def open_transactions(count: int) -> Messages:
    """Both sizes exceed the memory budget."""
    xids = range(1000, 1000 + count)
    for block in range(4):
        for xid in xids:
            yield b"S" + u32(xid) + bytes([block == 0])
            if block == 0:
                yield relation(0, xid=u32(xid))
            yield from [insert(0, xid=u32(xid))] * 10 + [b"E"]
    yield from (b"c" + u32(xid) + commit_fields(xid) for xid in xids)


def subtransactions(count: int) -> Messages:
    """The later half is rolled back, one by one."""
    subxids = range(1001, 1001 + count)
    yield from (b"S" + u32(1000) + b"\1", relation(0, xid=u32(1000)))
    yield from (insert(0, xid=u32(subxid)) for subxid in subxids)
    yield b"E"
    yield from (b"A" + u32(1000) + u32(subxid) for subxid in reversed(subxids[count // 2 :]))
    yield b"c" + u32(1000) + commit_fields(1000)


def frame(message: bytes) -> bytes:
    return b"d" + u32(29 + len(message)) + b"w" + bytes(24) + message


def psql_line(message: bytes) -> bytes:
    return b"\\x" + message.hex().encode() + b"\n"


@dataclass(frozen=True)
class Dimension:
    title: str
    size: int
    messages: Callable[[int], Messages]
    lines: Callable[[int], int]  # That the program has to print.
    form: Callable[[bytes], bytes] = frame
    routes: Callable[[int], str] | None = None  # With them the program is walsift-route, else walsift-dump.


DIMENSIONS = [
    Dimension("Bytes in a value", 20_000_000, one_value, lambda _: 3),
    Dimension("The same, as psql prints it", 5_000_000, one_value, lambda _: 3, psql_line),
    Dimension("The same, from `pg_recvlogical`", 5_000_000, one_value, lambda _: 3, lambda message: message + b"\n"),
    Dimension("Columns, with 1,000 definitions", 160, changing_columns, lambda _: 1002),
    Dimension("Tables", 20_000, tables, lambda n: n + 2),
    Dimension("Tables in a `TRUNCATE`", 20_000, truncate, lambda n: n + 2),
    Dimension("Open streamed transactions", 4_000, open_transactions, lambda n: n * 42),
    Dimension("Subtransactions", 200_000, subtransactions, lambda n: n // 2 + 2),
    Dimension(
        "Tables, each with a route",
        10_000,
        tables,
        lambda n: n,
        routes=lambda n: "".join(f"t{table} WHERE (id = 1)\n" for table in range(n)),
    ),
    Dimension(
        "Tables in one route's spec",
        5_000,
        tables,
        lambda _: 1,
        routes=lambda n: ",".join(f"t{table} WHERE (id = 1)" for table in range(n)) + "\n",
    ),
    Dimension(
        "Items of an `IN` list",
        10_000,
        lambda _: tables(1),
        lambda _: 1,
        routes=lambda n: f"t0 WHERE (id IN ({','.join(str(i * 7919 % 1000003) for i in range(n))}))\n",
    ),
]


def _measure(bench: Bench, dimension: Dimension, size: int) -> Usage:
    capture, routes, printed = (bench.work / f"limits.{ending}" for ending in ("capture", "routes", "out"))
    with capture.open("wb") as out:
        out.writelines(map(dimension.form, dimension.messages(size)))
    command = [bench.program("walsift-dump"), str(capture)]
    if dimension.routes:
        routes.write_text(dimension.routes(size))
        command = [bench.program("walsift-route"), "--policy", "fail", "--routes", str(routes), str(capture)]
    measure(command, printed)
    if printed.read_bytes().count(b"\n") != dimension.lines(size):
        raise SystemExit(f"{dimension.title}: the output is not whole")
    return best(measure(command) for _ in range(bench.rounds(3)))


@figure("tenfold", "each dimension of the input at a large size, and at ten times that")
def tenfold(bench: Bench) -> None:
    table = []
    for dimension in DIMENSIONS:
        size = bench.size(dimension.size)
        costs = growth(_measure(bench, dimension, size), _measure(bench, dimension, size * 10))
        table.append([dimension.title, f"{size:,} → {size * 10:,}", *costs])
    print_table("Ten times the size", ["Input", "Size", *GROWTH_HEADER], table)
