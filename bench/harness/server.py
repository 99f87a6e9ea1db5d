"""A throwaway PostgreSQL, and slots that are filled once and read many times."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.build import with_setup
from harness.process import NOWHERE, Usage, measure, output, wait_until

SETTINGS = ["synchronous_commit = off", "autovacuum = off", "max_wal_size = 8GB", "shared_buffers = 512MB"]


@dataclass(frozen=True)
class Server:
    conninfo: str
    bindir: Path
    data: Path

    def tool(self, name: str) -> str:
        return str(self.bindir / name)

    def sql(self, *statements: str) -> str:
        """Runs each statement in its own transaction, and returns bare values."""
        psql = [self.tool("psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", "-d", self.conninfo]
        return output(psql, ";\n".join(statements) + ";")

    def pgbench(self, *options: str, script: str = "") -> None:
        output([self.tool("pgbench"), *options, self.conninfo], script)

    def version(self) -> int:
        return int(self.sql("SHOW server_version_num")) // 10000

    def reconfigure(self, setting: str) -> None:
        self.sql(f"ALTER SYSTEM SET {setting}", "SELECT pg_reload_conf()")

    def flushed_position(self) -> str:
        # This commit also flushes the asynchronous ones before it.
        return self.sql("SET synchronous_commit = on", "CREATE TEMP TABLE flush ()", "SELECT pg_current_wal_lsn()")

    def create_slot(self, name: str) -> str:
        return self.sql(f"SELECT lsn FROM pg_create_logical_replication_slot('{name}', 'pgoutput')")

    def drop_slot(self, name: str) -> None:
        slot = f"pg_replication_slots WHERE slot_name = '{name}'"
        wait_until(f"slot {name} to be free", lambda: self.sql(f"SELECT active FROM {slot}") != "t")
        self.sql(f"SELECT pg_drop_replication_slot(slot_name) FROM {slot}")

    def record(self, slot: str, write: Callable[[], object]) -> str:
        """Leaves what `write` does in a new slot, and returns the position after it."""
        self.create_slot(slot)
        write()
        return self.flushed_position()

    @contextmanager
    def copy_of(self, slot: str) -> Iterator[None]:
        """Meanwhile there is a copy of the slot, named "copy"."""
        self.sql(f"SELECT pg_copy_logical_replication_slot('{slot}', 'copy')")
        yield
        self.drop_slot("copy")

    def drain(self, slot: str, command: Sequence[str], into: Path = NOWHERE) -> Usage:
        """Measures a command that reads a copy of the slot."""
        with self.copy_of(slot):
            return measure(command, into)

    def copy(self, slot: str, command: Sequence[str]) -> Usage:
        """Measures a command that may create the slot, and drops that."""
        usage = measure(command)
        self.drop_slot(slot)
        return usage

    def reader_options(self, publication: str, slot: str = "copy") -> list[str]:
        """What each example program needs to read this server."""
        return ["-d", self.conninfo, "-S", slot, "--publication", publication]

    def cpu(self) -> float:
        """The CPU seconds of the server's processes that have ended."""
        postmaster = (self.data / "postmaster.pid").read_text().split()[0]
        time.sleep(0.2)  # The postmaster has to collect them first.
        fields = Path(f"/proc/{postmaster}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


@cache
def _print_once(line: str) -> None:
    print(line, flush=True)


@contextmanager
def start_server(*settings: str) -> Iterator[Server]:
    """The shell that starts the server removes it when its input ends, so also when this process is killed."""
    script = 'start_server "$@"; printf "%s\\n" "$conninfo" "$bindir" "$work/server/data"; read -r || true'
    command = with_setup(script, *SETTINGS, *settings)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as shell:
        assert shell.stdout is not None
        conninfo, bindir, data = (shell.stdout.readline().strip() for _ in range(3))
        if not data:
            raise SystemExit("the server did not start")
        _print_once(output([f"{bindir}/postgres", "--version"]))
        yield Server(conninfo, Path(bindir), Path(data))


def in_own_transactions(count: int, body: str) -> str:
    """A statement that runs `body`, in which g counts from 1, and commits after each turn."""
    return f"DO $do$ BEGIN FOR g IN 1..{count} LOOP {body}; COMMIT; END LOOP; END $do$"
