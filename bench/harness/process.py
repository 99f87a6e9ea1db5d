"""Runs programs, and measures what they use."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import TypeVar

Key = TypeVar("Key")
NOWHERE = Path(os.devnull)


@dataclass(frozen=True)
class Usage:
    """What one run of a program took. Times are in seconds."""

    wall: float
    cpu: float
    kernel_cpu: float  # This is part of `cpu`.
    mebibytes: float  # The peak of resident memory.


class Measured:
    """A running program. GNU time starts it, because a child of Python would inherit Python's peak of memory."""

    def __init__(self, command: Sequence[str], into: Path = NOWHERE) -> None:
        self._command = command
        self._peak = tempfile.NamedTemporaryFile()
        with into.open("wb") as out:
            self._start = time.perf_counter()
            self._child = subprocess.Popen(["time", "-f", "%M", "-o", self._peak.name, *command], stdout=out)

    def terminate(self) -> None:
        pid = self._child.pid
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            os.kill(int(child), signal.SIGTERM)

    def wait(self) -> Usage:
        _, status, used = os.wait4(self._child.pid, 0)
        wall = time.perf_counter() - self._start
        self._child.returncode = os.waitstatus_to_exitcode(status)
        with self._peak:
            if self._child.returncode != 0:
                raise subprocess.CalledProcessError(self._child.returncode, self._command[0])
            return Usage(wall, used.ru_utime + used.ru_stime, used.ru_stime, int(self._peak.read()) / 1024)


def measure(command: Sequence[str], into: Path = NOWHERE) -> Usage:
    return Measured(command, into).wait()


def best(runs: Iterable[Usage]) -> Usage:
    """The least of each time, and the most memory."""
    wall, cpu, kernel_cpu, mebibytes = zip(*map(astuple, runs))
    return Usage(min(wall), min(cpu), min(kernel_cpu), max(mebibytes))


def best_of(
    rounds: int, commands: Mapping[Key, Sequence[str]], run: Callable[[Sequence[str]], Usage] = measure
) -> dict[Key, Usage]:
    """The commands take turns, so that a change in the machine's load falls on all of them."""
    turns = [{key: run(command) for key, command in commands.items()} for _ in range(rounds)]
    return {key: best(turn[key] for turn in turns) for key in commands}


def output(command: Sequence[str], given: str = "") -> str:
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def named_values(command: Sequence[str]) -> dict[str, float]:
    """Runs a program that prints with bench_report() of bench/support.h."""
    return {name: float(value) for name, value in (line.split("\t") for line in output(command).splitlines())}


def wait_until(what: str, condition: Callable[[], bool], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"timed out waiting for {what}")
        time.sleep(0.01)


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        ports = [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
    return ports
