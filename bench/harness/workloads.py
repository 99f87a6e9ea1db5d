"""The workloads, written on the server into a slot and a publication of the same name."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.bench import Bench
from harness.server import Server, in_own_transactions, start_server

NARROW = "(id int PRIMARY KEY, quantity int, label text)"
NARROW_ROW = "g, abs(hashint4(g) % 100), 'item ' || g % 1000"
# Six of these make the 30 columns of a wide row.
WIDE_COLUMNS = [
    ("int", "abs(hashint4(g + {n}) % 100)"),
    ("text", "substr(md5((g + {n})::text), 1, 8 + (g + {n}) % 24)"),
    ("numeric(12,2)", "abs(hashint4(g * {n}) % 1000000) / 100.0"),
    ("timestamptz", "timestamptz '2024-01-01' + (g * {n}) * interval '1.234567 s'"),
    ("boolean", "nullif((g + {n}) % 5, 0) > 2"),
]


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    spec: str  # Keeps about half of the rows that it tests, by one integer comparison.
    size: int  # Rows, or pgbench's transactions.
    prepare: Callable[[Server], object]
    write: Callable[[Server, int], object]

    def record(self, bench: Bench, server: Server) -> str:
        """Returns the position after the workload."""
        self.prepare(server)
        return server.record(self.name, lambda: self.write(server, bench.size(self.size)))


def _prepare_pgbench(server: Server) -> None:
    server.pgbench("--initialize", "--quiet", "--scale=10", "--init-steps=tGp")
    server.sql(
        "CREATE PUBLICATION pgbench FOR TABLE pgbench_accounts, pgbench_tellers, pgbench_branches, pgbench_history"
    )


def _wide(part: int) -> str:
    columns = WIDE_COLUMNS * 6
    return ", ".join(f"c{n} {c[0]}" if part == 0 else c[1].format(n=n) for n, c in enumerate(columns, 1))


MANY = [f"many_{n}" for n in range(1000)]
WORKLOADS = [
    Workload(
        "narrow",
        "narrow",
        "narrow WHERE (quantity < 50)",
        1_000_000,
        lambda server: server.sql(f"CREATE TABLE narrow {NARROW}", "CREATE PUBLICATION narrow FOR TABLE narrow"),
        lambda server, size: server.sql(f"INSERT INTO narrow SELECT {NARROW_ROW} FROM generate_series(1, {size}) g"),
    ),
    Workload(
        "pgbench",
        "pgbench",
        "pgbench_accounts WHERE (aid <= 500000), pgbench_tellers WHERE (tid <= 50), "
        "pgbench_branches WHERE (bid <= 5), pgbench_history WHERE (aid <= 500000)",
        100_000,
        _prepare_pgbench,
        lambda server, size: server.pgbench(
            "--no-vacuum", f"--transactions={size}", "--protocol=prepared", "--random-seed=1"
        ),
    ),
    Workload(
        "wide",
        "wide",
        "wide WHERE (c1 < 50)",
        200_000,
        lambda server: server.sql(f"CREATE TABLE wide ({_wide(0)})", "CREATE PUBLICATION wide FOR TABLE wide"),
        lambda server, size: server.sql(f"INSERT INTO wide SELECT {_wide(1)} FROM generate_series(1, {size}) g"),
    ),
    Workload(
        "many",
        "1,000 tables",
        ", ".join(f"{table} WHERE (quantity < 50)" for table in MANY),
        1_000_000,
        lambda server: server.sql(
            *(f"CREATE TABLE {t} {NARROW}" for t in MANY), f"CREATE PUBLICATION many FOR TABLE {', '.join(MANY)}"
        ),
        lambda server, size: server.sql(
            in_own_transactions(
                size // 10000,
                (
                    "FOR h IN 1..10000 LOOP EXECUTE format('INSERT INTO many_%s SELECT "
                    + NARROW_ROW.replace("%", "%%").replace("'", "''")
                    + " FROM (SELECT $1) s(g)', abs(hashint4(g * 10000 + h) % 1000)) USING g * 10000 + h; END LOOP"
                ),
            )
        ),
    ),
]

_captures: dict[Workload, Path] = {}


def capture_workloads(bench: Bench) -> dict[Workload, Path]:
    """Several figures read them, so they are made once. The server has stopped by the time that this returns."""
    if not _captures:
        with start_server() as server:
            _captures.update({each: bench.capture(server, each.name, each.record(bench, server)) for each in WORKLOADS})
    return _captures
