"""Routes with subqueries."""

import shutil
import statistics

from harness.bench import Bench, figure, print_table
from harness.process import named_values
from harness.server import Server, start_server

PLAIN = "project = $1"
SUBQUERY = "project IN (SELECT project FROM members WHERE usr = $1)"
MEMBERSHIPS = 41


def _run(bench: Bench, server: Server, identity: str, condition: str) -> dict[str, float]:
    routes, state = bench.size(10_000), bench.work / "state"
    server.sql(
        "CREATE TABLE t (id int PRIMARY KEY, total bigint, note text, project int)",
        "CREATE INDEX ON t (project)",
        f"ALTER TABLE t REPLICA IDENTITY {identity}",
        "CREATE TABLE members (usr int, project int, PRIMARY KEY (usr, project))",
        f"INSERT INTO members SELECT g, g FROM generate_series(0, {routes - 1}) g",
        f"INSERT INTO t SELECT -g, 0, md5(g::text), -1 - g % {MEMBERSHIPS} FROM generate_series(1, {MEMBERSHIPS}00) g",
        "ANALYZE",
    )
    counts = routes, bench.size(100_000), MEMBERSHIPS if condition == SUBQUERY else 0
    values = named_values([bench.program("subquery"), server.conninfo, str(state), condition, *map(str, counts)])
    server.drop_slot("s")
    server.sql("DROP TABLE t, members")
    shutil.rmtree(state)
    return values


@figure("subquery", "routes with a membership subquery each, beside routes with an equality")
def subquery(bench: Bench) -> None:
    costs = []
    with start_server() as server:
        server.sql("CREATE PUBLICATION p FOR ALL TABLES")
        for identity, condition in ("FULL", PLAIN), ("DEFAULT", PLAIN), ("DEFAULT", SUBQUERY):
            runs = [_run(bench, server, identity, condition) for _ in range(bench.rounds(3))]
            insert, update, start = (min(run[name] for run in runs) for name in ("insert", "update", "start"))
            costs.append([f"`{condition}`", identity, f"{insert:,.0f}", f"{update:,.0f}", f"{start:.2f}"])
    title = f"CPU time for a row, with {bench.size(10_000):,} routes and a state"
    print_table(title, ["Filter", "Identity", "Insert, ns", "Update, ns", "Until all are synced, s"], costs)
    waits = []
    for kind, label in ("alone", "alone"), ("next", "right after another"):
        times = [seconds * 1000 for run in runs for name, seconds in run.items() if name.startswith(kind)]
        waits.append([label, f"{len(times)}", f"{statistics.median(times):.1f}", f"{max(times):.1f}"])
    title = "From a new membership to the last of its 100 rows"
    print_table(title, ["It comes", "Memberships", "Median, ms", "Longest, ms"], waits)
