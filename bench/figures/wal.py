"""The WAL reader with the tracker, and the xid set."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness.bench import Bench, figure, print_table
from harness.process import measure, named_values
from harness.server import Server, in_own_transactions, start_server


def _keep_wal(server: Server, folder: Path, write: Callable[[], None]) -> None:
    """Copies the segments that `write` fills, and notes their first and last LSN in the file "range"."""
    start = server.sql("CHECKPOINT", "SELECT pg_switch_wal()", "SELECT pg_current_wal_insert_lsn()").split()[-1]
    write()
    end = server.sql("SELECT pg_switch_wal()")
    between = f"BETWEEN pg_walfile_name('{start}') AND pg_walfile_name('{end}')"
    folder.mkdir(parents=True)
    for name in server.sql(f"SELECT name FROM pg_ls_waldir() WHERE name {between}").split():
        shutil.copy(server.data / "pg_wal" / name, folder)
    (folder / "range").write_text(f"{start} {end}\n")


def _small_transactions(server: Server, count: int, prepared: int) -> None:
    """Meanwhile some prepared transactions, which each created a table, stay open."""
    server.sql(
        *(f"BEGIN; CREATE TABLE open_{i} (); PREPARE TRANSACTION 'open_{i}'" for i in range(prepared)),
        in_own_transactions(count, "INSERT INTO small VALUES (g)"),
        *(f"ROLLBACK PREPARED 'open_{i}'" for i in range(prepared)),
    )


def _pgbench(bench: Bench, server: Server) -> None:
    """Bulk loads and index builds, then short transactions that write many page images."""
    server.pgbench("--initialize", "--quiet", f"--scale={bench.size(15)}")
    server.sql("CHECKPOINT")
    server.pgbench(f"--transactions={bench.size(15000)}", "--protocol=prepared")


def _beside_waldump(bench: Bench, waldump: str, folder: Path) -> list[str]:
    start, end = (folder / "range").read_text().split()
    theirs = [waldump, "--stats", "--path", str(folder), "--start", start, "--end", end]
    ours = [bench.program("wal"), str(folder.parent), folder.name]
    turns = [(named_values(ours), measure(theirs).cpu) for _ in range(bench.rounds(9))]
    own, other = min(values["seconds"] for values, _ in turns), min(cpu for _, cpu in turns)
    return [
        folder.name,
        f"{turns[0][0]['bytes'] / 1e6:.0f}",
        f"{own * 1e3:.1f}",
        f"{other * 1e3:.1f}",
        f"{other / own:.2f}",
    ]


@figure("wal", "the WAL reader, beside pg_waldump")
def wal(bench: Bench) -> None:
    folder, count = bench.work / "wal", bench.size(1_000_000)
    with start_server("max_prepared_transactions = 64", "wal_keep_size = 1GB") as server:
        server.sql("CREATE TABLE small (id int)")
        for prepared in (0, 1, 64):
            _keep_wal(server, folder / f"open-{prepared}", partial(_small_transactions, server, count, prepared))
        _keep_wal(server, folder / "pgbench", partial(_pgbench, bench, server))
    table = [_beside_waldump(bench, server.tool("pg_waldump"), folder / name) for name in ("open-0", "pgbench")]
    print_table("Reading WAL, in CPU ms", ["Workload", "MB", "walsift", "pg_waldump --stats", "Ratio"], table)

    rows: dict[str, list[str]] = {}
    for name, value in named_values([bench.program("wal"), str(folder), "open", str(count)]).items():
        transactions, unit = name.split()[:2]
        cell = f"{value * 1e3:.1f} ms" if unit == "seconds" else f"{value - 1:+.2%}"
        rows.setdefault(transactions, [f"{int(transactions):,}"]).append(cell)
    header = ["Transactions", "None open", "1 open", "64 open", "None open, again"]
    print_table("What open catalog-changing transactions add", header, list(rows.values()))
    shutil.rmtree(folder)


@figure("xid", "the xid set, beside bsearch")
def xid(bench: Bench) -> None:
    table = []
    for members, spacing in ((64, 4), (64, 1000), (100_000, 4), (100_000, 1000)):
        values = named_values([bench.program("xid"), str(members), str(spacing), str(bench.rounds(25))])
        ours, theirs = values["walsift"], values["bsearch"]
        table.append([f"{members:,}", f"{spacing:,}", f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}"])
    print_table("A lookup in the xid set, in ns", ["Members", "One in every", "walsift", "bsearch", "Ratio"], table)
