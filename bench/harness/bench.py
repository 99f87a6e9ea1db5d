"""What a figure gets to work with, and how it is registered."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.build import Build
from harness.server import Server

QUICK_DIVISOR = 20


@dataclass(frozen=True)
class Bench:
    build: Build
    work: Path  # This folder is removed at the end.
    quick: bool
    charts: Path | None

    def program(self, name: str) -> str:
        return self.build.program(name)

    def size(self, full: int) -> int:
        """The size of an input, which is smaller under --quick."""
        return max(1, full // QUICK_DIVISOR) if self.quick else full

    def rounds(self, full: int) -> int:
        """How many runs to take the best of, which are fewer under --quick."""
        return max(1, full // 4) if self.quick else full

    def tail(self, server: Server, publication: str, end: str, *options: str) -> list[str]:
        """The command that reads the slot "copy" up to `end`."""
        return [self.program("walsift-tail"), *server.reader_options(publication), "-E", end, *options]

    def capture(self, server: Server, name: str, end: str) -> Path:
        """Saves what the slot of that name holds for the publication of that name."""
        path = self.work / f"{name}.capture"
        server.drain(name, self.tail(server, name, end, "--format", "capture"), path)
        return path


@dataclass(frozen=True)
class Figure:
    measure: Callable[[Bench], None]
    summary: str
    packages: Sequence[str]


@dataclass(frozen=True)
class Probe:
    """A call of a program of bench/ that --against makes in both builds."""

    title: str
    program: str
    arguments: Sequence[str]
    costs: Sequence[str] = ()  # The names of the values to compare, if not all. Less is better.


Measure = Callable[[Bench], None]
Probes = Callable[[Bench], Iterable[Probe]]
FIGURES: dict[str, Figure] = {}
COMPARISONS: dict[str, Probes] = {}


def figure(name: str, summary: str, packages: Sequence[str] = ()) -> Callable[[Measure], Measure]:
    """Makes a function a figure of bench/run. `packages` are Debian's names of what else it needs."""

    def register(measure: Measure) -> Measure:
        FIGURES[name] = Figure(measure, summary, packages)
        return measure

    return register


def comparison(name: str) -> Callable[[Probes], Probes]:
    """Gives the figure of that name its probes for --against."""
    return lambda probes: COMPARISONS.setdefault(name, probes)


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """As Markdown, ready for the manual."""
    print(f"\n{title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |", flush=True)
