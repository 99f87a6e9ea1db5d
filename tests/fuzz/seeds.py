"""Writes first inputs for each target, from the tests' fixtures and a server that has run seeds.sql.

Usage: seeds.py FOLDER BINDIR CONNINFO. Each target's source describes its input.
"""

import itertools
import random
import re
import struct
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from corpus import store

TESTS = Path(__file__).resolve().parent.parent
SEPARATOR = b"\xf7"
OUT, BINDIR, CONNINFO = sys.argv[1:]
SPECS = [
    "",
    "a",
    "a WHERE (id > 2), b WHERE (id < 10)",
    "a (id, v) WHERE (v = 'x' OR n / 0 > 1)",
    "TABLES IN SCHEMA public WITH (publish = 'insert, truncate')",
    'ONLY public."t" WHERE (i4 > $1), TABLE b* (id)',
]
# Types that the table of the filter cases lacks.
MORE_VALUES = [
    "'a'::\"char\"",
    "'a'::name",
    "7::oid",
    "'10.1/16'::cidr",
    '\'{"a": [1, "\\u00e9"]}\'::json',
    "'<a/>'::xml",
    "'12:00+05:30'::timetz",
    "'08:00:2b:01:02:03'::macaddr",
    "'08:00:2b:01:02:03'::macaddr8",
    "B'101'::bit(3)",
    "B'101'::varbit",
    "'-1234.5'::money",
    "'1/2'::pg_lsn",
    "'7'::xid",
    "'7'::xid8",
    "point(1, 2.5)",
    "box '(0,0),(1,1)'",
    "path '[(0,0),(1,1)]'",
    "'10:20:14'::pg_snapshot",
    "'a:1A,2 b'::tsvector",
    "'!a:* & (b | c <2> d:AB)'::tsquery",
    "'1 2'::int2vector",
    *(f"{kind}range({bounds})" for kind, bounds in [("int4", "1, 5"), ("int8", "NULL, 5"), ("num", "1.5, 2")]),
    *(f"{kind}range('2024-01-01', '2024-02-01')" for kind in ["date", "ts", "tstz"]),
    *(f"'{{[1,2),[4,)}}'::{kind}multirange" for kind in ["int4", "int8", "num"]),
    *(f"'{{[2024-01-01,)}}'::{kind}multirange" for kind in ["date", "ts", "tstz"]),
]
dice = random.Random(1)


def psql(query: str, *options: str) -> bytes:
    return subprocess.check_output([f"{BINDIR}/psql", "-Xq", "-d", CONNINFO, *options, "-c", query])


def binary_rows(query: str) -> Iterator[list[bytes | None]]:
    data, at = psql(f"COPY ({query}) TO STDOUT (FORMAT binary)"), 19
    while (count := struct.unpack_from(">h", data, at)[0]) >= 0:
        row: list[bytes | None] = []
        at += 2
        for _ in range(count):
            size = struct.unpack_from(">i", data, at)[0]
            row.append(None if size < 0 else data[at + 4 : at + 4 + size])
            at += 4 + max(size, 0)
        yield row


def peek(options: str) -> str:
    arguments = f"'seeds', NULL, NULL, VARIADIC '{{publication_names,small,messages,on,{options}}}'"
    return f"pg_logical_slot_peek_binary_changes({arguments})"


def message_runs() -> Iterator[list[bytes]]:
    """Short runs of real messages, each after the definitions that it needs."""
    for options in ["proto_version,1", "proto_version,3,streaming,on,binary,on"]:
        rows = binary_rows(f"SELECT data FROM {peek(options)}")
        groups = itertools.groupby((row[0] or b"" for row in rows), lambda message: message[0])
        known: dict[bytes, bytes] = {}
        run: list[bytes] = []
        for message in (message for _, group in groups for message in list(group)[:40][:: dice.choice([1, 9])]):
            run.append(message)
            if message[:1] in b"CKrc":
                yield [*known.values(), *run]
                known |= {m[:5]: m for m in run if m[:1] in b"YR" and message[:1] != b"c"}
                run = []
    capture, at, run = (TESTS / "pgoutput/every-kind.capture").read_bytes(), 0, []
    while at < len(capture):
        end = at + 1 + struct.unpack_from(">I", capture, at + 1)[0]
        run.append(capture[at + (30 if capture[at + 5] == ord("w") else 5) : end])
        at = end
    yield run


def stream() -> Iterator[bytes]:
    for run, spec in itertools.product(message_runs(), SPECS):
        head = bytes([dice.randrange(64) & ~12, dice.randrange(128) | 3]) + dice.randbytes(3) + spec.encode()
        yield SEPARATOR.join([head, *run, b"k" + bytes(7) + b"\1" + bytes(9)])
    yield b"\4\3\0\7\0" + SEPARATOR + (TESTS / "pgoutput/every-kind.capture").read_bytes()


def forms() -> Iterator[bytes]:
    for run in message_runs():
        yield dice.randbytes(3) + b"".join(message + b"\n" for message in run if message[:1] != b"k")
    for columns in ["*", "data"]:
        query = f"SELECT {columns} FROM {peek('proto_version,1')} LIMIT 7"
        for options in ["", "-At", "--csv", "-x", "-Plinestyle=unicode -Pborder=2"]:
            yield dice.randbytes(3) + psql(query, *options.split())
        for form in ["text", "csv, HEADER", "binary"]:
            yield dice.randbytes(3) + psql(f"COPY ({query}) TO STDOUT (FORMAT {form})")
    for name in ["pgoutput/every-kind.capture", "wal/fixtures/version-15.wal", "examples/fixtures/mirror-1.db"]:
        yield dice.randbytes(3) + (TESTS / name).read_bytes()[:400]


def table_columns() -> list[str]:
    query = "SELECT attname FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0 ORDER BY attnum"
    return psql(query, "-At").decode().splitlines()


def expr() -> Iterator[bytes]:
    names = table_columns()
    as_text = ", ".join(f"""CASE WHEN "{name}" IS NOT NULL THEN format('%s', "{name}") END""" for name in names)
    tables = {b"t": list(binary_rows(f"SELECT {as_text} FROM t")), b"b": list(binary_rows("TABLE t"))}
    files = ["filter-cases/expressions.txt", "expr/corners.txt", "expr/types.txt"]
    cases = "".join((TESTS / file).read_text() for file in files)
    for text in [*re.findall(r"^[^#\[\n].*", cases, re.MULTILINE), *SPECS]:
        read = [i for i, name in enumerate(names) if re.search(rf"\b{name}\b", text, re.IGNORECASE)]
        pieces = [dice.randbytes(1) + text.encode()]
        for kind, rows in tables.items():
            row = dice.choice(rows)
            pieces += [b"n" if row[i] is None else kind + (row[i] or b"") for i in read]
        yield SEPARATOR.join(pieces)


def parsers() -> Iterator[bytes]:
    document = b'{"k": [1, "a", {"n": 2.5}], "n": null}'
    paths = [
        'strict $.k[0 to last] ? (@ > 1 && !(@.n == null) || @ like_regex "^a" flag "i")',
        "$.**{1 to last}.n.double() * -2 % $x[0]",
        '(exists($.*) || $."k"[*] starts with "\\u0061") is unknown',
    ]
    texts = [
        *((0, path.encode(), document) for path in paths),
        (1, rb"(a|ab)(c|bcd)*?(\w{1,3}(?=x))?(b){0,2}", b"abcd abbx"),
        (2, b"a@|b*.!c%{1,2}.*{,1}", b"a.b_c.d"),
        (3, b'{[1,2.0), ("3",]}', b"{empty,(1.5,4]}"),
        (4, b'("a,""b","[1,2)")', bytes.fromhex("00000002 00000019 00000001 61 00000f40 00000001 01")),
    ]
    for kind, text, subject in texts:
        yield bytes([kind]) + text + SEPARATOR + subject
    yield b"\5<-03>3<-02>,M3.5.0/-2,J300/25"
    yield b"\5" + Path("/usr/share/zoneinfo/Asia/Tokyo").read_bytes()


def values() -> Iterator[bytes]:
    user_types = "CASE pg_typeof(v)::text WHEN 'mood' THEN 20000 WHEN 'score' THEN 20001 WHEN 'mood[]' THEN 20002"
    oid = f"({user_types} WHEN 'score[]' THEN 20003 ELSE pg_typeof(v)::oid::int END)::int2"
    for value in [*(f'"{name}"' for name in table_columns()), *MORE_VALUES]:
        for shape in [value, f"ARRAY[{value}, {value}]"]:
            query = f"SELECT {oid}, format('%s', v), v FROM (SELECT {shape} AS v FROM t) t WHERE v IS NOT NULL"
            for code, text, binary in {tuple(field or b"" for field in row) for row in binary_rows(query)}:
                yield b"\x15" + code + b"\xff\xff\xff\xff" + text + SEPARATOR + text
                yield b"\x0d" + code + b"\0\0\0\7" + binary
    samples = re.sub(r'"[ \\\n]+"', "", (TESTS / "types/samples.c").read_text())
    lists = dict(re.findall(r'#define (\w+)[ \\\n]+(".*")', samples))
    for name, spellings in re.findall(r'\{ "(\w+)",\s+([A-Z_]+|"(?:[^"\\]|\\.)*")', samples):
        code = int(psql(f"SELECT oid FROM pg_type WHERE typname = '{name}'", "-At")).to_bytes(2, "big")
        for spelling in re.sub(r"\\(.)", r"\1", lists.get(spellings, spellings)[1:-1]).split("|"):
            yield bytes([dice.randrange(6)]) + code + b"\0\0\0\7" + spelling.encode()


def copy() -> Iterator[bytes]:
    for offset in range(20):
        query = f"COPY (SELECT i4, s, bin, tags FROM t OFFSET {offset} LIMIT 1) TO STDOUT"
        binary = psql(query + " (FORMAT binary)")
        yield b"\4\0" + psql(query)
        yield b"\x0c\2" + SEPARATOR.join([binary[:-2], binary[19:-2], binary[-2:]])


def state() -> Iterator[bytes]:
    fixtures = [(0, "xid/fixtures/set-1.saved"), (1, "wal/fixtures/tracker-1.saved")]
    for kind, name in [
        *fixtures,
        (2, "stream/fixtures/version-1.checkpoint"),
        (2, "stream/fixtures/sync-1.checkpoint"),
    ]:
        history = b"1\t0/3000000\tno recovery target\n\n2\tFF/0\twhy\n" + SEPARATOR if kind == 2 else b""
        yield bytes([kind, 0]) + history + (TESTS / name).read_bytes()[:-4]
        yield bytes([kind, 1]) + history + (TESTS / name).read_bytes()
    yield b"\0\0WSXS\0\0\0\1" + struct.pack(">41I", 40, *range(7, 2**32, 2**32 // 40 + 1))
    yield b"\3\0" + psql("SELECT pg_current_snapshot()", "-At").strip()
    yield b"\3\0" + b"4294967290:4294967310:4294967290,4294967300"
    yield b"\4\0" + psql("SELECT pg_current_wal_lsn()", "-At").strip()
    yield b"\5\0\1" + bytes(8) + struct.pack(">6I", 1, 1, 1, 1, 0, 1)


def wal() -> Iterator[bytes]:
    pages = (TESTS / "wal/fixtures/version-15.wal").read_bytes()
    data = b"".join(pages[at + (24 if at else 40) : at + 8192] for at in range(0, len(pages), 8192))
    records, at = [], -(-struct.unpack_from("=I", pages, 16)[0] // 8) * 8
    while at + 24 <= len(data) and (size := struct.unpack_from("=I", data, at)[0]):
        xid, _, info, manager = struct.unpack_from("=IQBB", data, at + 4)
        parts = data[at + 24 : at + size]
        bare = parts[:1] == b"\xff"
        records.append(struct.pack(">3BI", 0 if bare else 1, manager, info, xid) + parts[2 * bare :])
        at += -(-size // 8) * 8
    telling = [record for record in records if record[1] in (0, 1, 8, 9) and len(record) < 400]
    padding = [b"\xfe\x15\0\0\0\0\0"] * 3
    for source in [records, telling]:
        for first in range(0, len(source), 4):
            head = bytes([2, dice.randrange(256), 0, 0, dice.randrange(8), 0]) + dice.randbytes(first % 8 // 4 * 3)
            yield SEPARATOR.join([head, *source[first : first + 6], *padding[: dice.randrange(4)]])


for target in [copy, expr, forms, parsers, state, stream, values, wal]:
    for seed in target():
        store(Path(OUT, target.__name__), seed)
