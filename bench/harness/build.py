"""Builds of the checkout and of other revisions. The steps themselves are those of tests/support/setup.sh."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.process import output

ROOT = Path(__file__).resolve().parents[2]


def with_setup(script: str, *arguments: str) -> list[str]:
    """The command that runs a script with the functions of tests/support/setup.sh."""
    return ["bash", "-c", f'source "$1"; shift; {script}', "run", str(ROOT / "tests/support/setup.sh"), *arguments]


def install(packages: Sequence[str]) -> None:
    script = 'need_packages "${build_packages[@]}" "${server_packages[@]}" git time "$@"'
    subprocess.run(with_setup(script, *packages), check=True)


@dataclass
class Build:
    """An optimized build. It compiles a program when that is first asked for."""

    name: str
    folder: Path
    compiled: set[str] = field(default_factory=set)

    @staticmethod
    def of_checkout() -> "Build":
        return Build("now", _configure(ROOT))

    @staticmethod
    def of_revision(revision: str) -> "Build":
        """That revision's libraries with today's bench/, so that both sides do the same work."""
        git = ["git", "-C", str(ROOT)]
        commit = output([*git, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"])
        source = ROOT / f"build-revision-{commit[:12]}"
        archive = subprocess.run([*git, "archive", commit], stdout=subprocess.PIPE, check=True).stdout
        source.mkdir(exist_ok=True)
        subprocess.run(["tar", "--extract", "--directory", source], input=archive, check=True)
        shutil.copytree(ROOT / "bench", source / "bench", dirs_exist_ok=True)
        return Build(revision, _configure(source))

    def program(self, name: str) -> str:
        """The path of an example, such as walsift-tail, or of a program of bench/."""
        target = ("examples/" if name.startswith("walsift-") else "bench/") + name
        if target not in self.compiled:
            print(f"Building {target} ({self.name})", file=sys.stderr)
            subprocess.run(with_setup('quietly ninja -C "$@"', str(self.folder), target), check=True)
            self.compiled.add(target)
        return str(self.folder / target)


def _configure(source: Path) -> Path:
    folder = Path(
        output(with_setup('root=$1; configure bench -Dbench=enabled -Dpq=enabled; echo "$build"', str(source)))
    )
    if not folder.is_dir():
        raise SystemExit(f"bench/run cannot build in {source}, which belongs to another user")
    return folder
