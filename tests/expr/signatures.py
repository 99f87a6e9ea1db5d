#!/usr/bin/env python3
"""Writes lib/expr/functions/signature_table.c from the catalogs of running servers.

Usage: signatures.py CONNINFO...   (one for each major version, oldest first)
"""
import subprocess
import sys
import textwrap
from pathlib import Path

MOST_ARGUMENTS = 7
INTERNAL = "2281"
# The rarest polymorphic types stand as their stricter kin: anycompatiblerange as anyrange, and so on.
KIN = {"5079": "2776", "5080": "3831", "4538": "4537"}
QUERY = """
SELECT proname, proargtypes, provariadic, pronargdefaults,
       CASE WHEN prokind <> 'f' OR proretset THEN 'a' WHEN provolatile = 'v' OR pronargs = 0 AND provolatile = 's'
            THEN 'v' ELSE '' END
  FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace AND proname !~ '^(pg_|binary_upgrade_)'
UNION ALL SELECT oprname, (CASE oprleft WHEN 0 THEN '' ELSE oprleft || ' ' END || oprright)::oidvector, 0, 0, ''
  FROM pg_operator WHERE oprnamespace = 'pg_catalog'::regnamespace AND oprname NOT IN ('=', '<>', '<', '<=', '>', '>=')
UNION ALL SELECT CASE castcontext WHEN 'i' THEN '::implicit' ELSE '::' END,
       (castsource || ' ' || casttarget)::oidvector, 0, 0, '' FROM pg_cast
"""
HEAD = """/* Made by tests/expr/signatures.py from PostgreSQL {versions}. signatures.c tells the form. */
#include "expr/signatures.h"

// clang-format off
// NOLINTBEGIN(bugprone-suspicious-missing-comma)
const char *const walsift_signature_table[] = {{
"""
TAIL = """};
// NOLINTEND(bugprone-suspicious-missing-comma)
// clang-format on

const size_t walsift_signature_count = COUNT_OF(walsift_signature_table);
"""


def rows(conninfo: str, query: str) -> list[list[str]]:
    command = ["psql", "--no-psqlrc", "-AtF", "\t", "-d", conninfo, "-c", query]
    return [line.split("\t") for line in subprocess.check_output(command, text=True).splitlines()]


def forms(types: list[str], variadic: str, defaults: int) -> list[str]:
    """Gives a signature for each number of arguments that a call may have."""
    types = [KIN.get(oid, oid) for oid in types]
    if variadic != "0":
        types[-1] = variadic + "*"
    counts = range(len(types) - defaults, min(len(types), MOST_ARGUMENTS) + 1)
    return [",".join(types[:count]) or "0" for count in counts]


def entry(name: str, kinds: set[str], signatures: dict[str, list[int]], versions: list[int]) -> str:
    words = [name, next(iter(kinds)) or "-" if len(kinds) == 1 else "-"]
    for signature, known in sorted(signatures.items()):
        first, last = versions.index(known[0]), versions.index(known[-1])
        # A version that was not asked counts as having all that its neighbours have.
        since = f">{versions[first - 1]}" if first else ""
        until = f"<{versions[last + 1]}" if last + 1 < len(versions) else ""
        words.append(signature + since + until)
    return " ".join(words)


def main() -> None:
    versions: list[int] = []
    kinds: dict[str, set[str]] = {}
    table: dict[str, dict[str, list[int]]] = {}
    for conninfo in sys.argv[1:]:
        versions.append(int(rows(conninfo, "SHOW server_version_num")[0][0]) // 10000)
        for name, types, variadic, defaults, kind in rows(conninfo, QUERY):
            for form in forms(types.split(), variadic, int(defaults)) if INTERNAL not in types.split() else []:
                kinds.setdefault(name, set()).add(kind)
                table.setdefault(name, {}).setdefault(form, []).append(versions[-1])
    lines = [""]
    for name in sorted(table):
        parts = textwrap.wrap(entry(name, kinds[name], table[name], versions), 102, drop_whitespace=False)
        for piece in [f' "{part}"' for part in parts[:-1]] + [f' "{parts[-1]}",']:
            if len(lines[-1]) + len(piece) > 107:
                lines.append("")
            lines[-1] += piece
    head = HEAD.format(versions=", ".join(map(str, versions)))
    path = Path(__file__).resolve().parents[2] / "lib/expr/functions/signature_table.c"
    path.write_text(head + "".join(f"   {line}\n" for line in lines) + TAIL)


if __name__ == "__main__":
    main()
