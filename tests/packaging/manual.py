"""Usage: manual.py PROGRAMS_FOLDER

Checks the README and docs/: each sample compiles or parses, and each link, name and option leads to something.
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from samples import SAMPLE, samples, select

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMPILE = "cc -x c - -c -o /dev/null -Wall -Wextra -Wpedantic -Werror -Iinclude -Ilib".split()
OWN_NAME = re.compile(r"(?<![\w.])(?:walsift|WALSIFT)_\w*[A-Za-z0-9]\b")
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")


def complaint(command: list[str], source: str = "") -> str:
    result = subprocess.run(command, input=source, cwd=ROOT, capture_output=True, encoding="utf-8", check=False)
    return f"{result.stdout}{result.stderr}exit code {result.returncode}" if result.returncode else ""


def sample_faults(page: Path, programs: Path) -> Iterator[str]:
    # The C of a page, in its order, is one file.
    if code := select(str(page), "c"):
        yield complaint(COMPILE, code)
    for language, code in samples(page):
        if language == "sh":
            yield complaint(["bash", "-n"], code)
        elif language == "json":
            for line in code.splitlines():
                try:
                    json.loads(line)
                except ValueError as error:
                    yield f"{error}: {line}"
        elif language == "sql":
            for spec in code.splitlines():
                yield complaint([str(programs / "walsift-filter"), "--table", spec, "/dev/null"])
        # tests/packaging/release builds with the samples of build files.
        elif language not in ("c", "", "text", "console") and page.name != "installing.md":
            yield f"nothing checks a sample in {language}"


def prose(page: Path) -> str:
    return SAMPLE.sub("", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def link_faults(page: Path) -> Iterator[str]:
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"the link to {path}#{anchor} is broken"
    if page != PAGES[0] and f"(docs/{page.name})" not in prose(PAGES[0]):
        yield "the README does not list it"


def option_faults(page: Path, programs: Path) -> Iterator[str]:
    text = page.read_text(encoding="utf-8").replace("\\\n", "")
    for program, arguments in re.findall(r"(?:^|[`|$] ?)(walsift-[a-z]+) ([^`|\n]*)", text, re.MULTILINE):
        if (options := set(OPTION.findall(arguments))) and (programs / program).exists():
            known = subprocess.check_output([programs / program, "--help"], encoding="utf-8")
            for option in sorted(options - set(OPTION.findall(known))):
                yield f"{program} has no option {option}"


def faults(programs: Path) -> Iterator[str]:
    # The scripts define the environment variables.
    sources = [*ROOT.glob("include/walsift/*.h"), ROOT / "tests/run"]
    names = {name for path in sources for name in OWN_NAME.findall(path.read_text(encoding="utf-8"))}
    for page in PAGES:
        unknown = sorted(set(OWN_NAME.findall(prose(page))) - names)
        found = [*sample_faults(page, programs), *link_faults(page), *option_faults(page, programs)]
        found += [f"no header declares {name}" for name in unknown]
        yield from (f"{page.relative_to(ROOT)}: {fault}" for fault in found if fault)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit("\n".join(faults(Path(sys.argv[1]).resolve())) or None)
