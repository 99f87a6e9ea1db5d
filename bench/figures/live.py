"""Draining a live slot, and the delay of single commits."""

import os
import secrets
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from harness.bench import Bench, figure, print_table
from harness.charts import draw_bars
from harness.process import Usage, best_of, free_ports
from harness.server import Server, start_server
from harness.workloads import WORKLOADS, Workload


@contextmanager
def server_with_tcp(bench: Bench) -> Iterator[Server]:
    """Other users of the machine can reach the port, so it asks for a password."""
    rules = bench.work / "pg_hba.conf"
    rules.write_text("local all all trust\nlocal replication all trust\nhost all all 127.0.0.1/32 scram-sha-256\n")
    rules.chmod(0o644)
    port, password = free_ports(1)[0], secrets.token_hex(16)
    with start_server("listen_addresses = '127.0.0.1'", f"port = {port}", f"hba_file = '{rules}'") as started:
        server = replace(started, conninfo=f"{started.conninfo} port={port}")
        server.sql("SET password_encryption = 'scram-sha-256'", f"ALTER ROLE postgres PASSWORD '{password}'")
        os.environ["PGPASSWORD"] = password
        yield server


def recvlogical(server: Server, publication: str, end: str) -> list[str]:
    command = [server.tool("pg_recvlogical"), "-d", server.conninfo, "-S", "copy", "--start", "-n"]
    return [*command, "-o", "proto_version=1", "-o", f"publication_names={publication}", "-f", "-", "-E", end]


def _readers(bench: Bench, server: Server, publication: str, end: str) -> dict[str, list[str]]:
    return {
        "pg_recvlogical": recvlogical(server, publication, end),
        "walsift-tail --format capture": bench.tail(server, publication, end, "--format", "capture"),
        "walsift-tail --streaming": bench.tail(server, publication, end, "--streaming"),
    }


def _drains(bench: Bench, workload: Workload) -> dict[str, dict[str, Usage]]:
    """Each workload has its own server, because a reader may decode later WAL before it sees that it is done."""
    with server_with_tcp(bench) as server:
        end = workload.record(bench, server)
        over_tcp = replace(server, conninfo=server.conninfo + " host=127.0.0.1")
        run = partial(server.drain, workload.name)
        return {
            f"{workload.title}, {way}": best_of(bench.rounds(2), _readers(bench, address, workload.name, end), run)
            for way, address in (("TCP", over_tcp), ("Unix socket", server))
        }


@figure("drain", "walsift-tail on a live slot, beside pg_recvlogical")
def drain(bench: Bench) -> None:
    table, chart = [], {}
    for workload in WORKLOADS[:3]:
        for title, costs in _drains(bench, workload).items():
            base = costs["pg_recvlogical"]
            for program, cost in costs.items():
                cells = [cost.cpu, cost.cpu / base.cpu, cost.kernel_cpu, cost.wall, cost.wall / base.wall]
                table.append([title, f"`{program}`", *(f"{cell:.2f}" for cell in cells)])
            chart[title] = {program: cost.cpu for program, cost in costs.items()}
    header = ["Workload", "Program", "CPU, s", "Share", "In the kernel, s", "Time, s", "Share"]
    print_table(
        "Draining a live slot (goals: 0.35 of the CPU; streaming, 0.5 of it and 0.7 of the time)", header, table
    )
    draw_bars(bench.charts, "drain", "Client CPU to drain a live slot, in seconds", chart)


def _delays(bench: Bench, server: Server, reader: str, count: int) -> list[int]:
    server.create_slot("latency")
    command = [bench.program("latency"), reader, server.conninfo, "latency", "latency", str(count + 1)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout is not None
        child.stdout.readline()
        script = "INSERT INTO latency VALUES (1, 'one')"
        server.pgbench("-n", "--rate=100", f"--transactions={count + 1}", "--file=-", script=script)
        # The first also warms the server's caches.
        delays = [int(line) for line in child.stdout][1:]
    server.drop_slot("latency")
    return delays


@figure("latency", "from commit to event, beside a plain libpq loop")
def latency(bench: Bench) -> None:
    runs: dict[str, list[list[int]]] = {"libpq": [], "walsift": []}
    with start_server("synchronous_commit = on") as server:
        server.sql("CREATE TABLE latency (id int, label text)", "CREATE PUBLICATION latency FOR TABLE latency")
        for _ in range(bench.size(10)):
            for reader, gathered in runs.items():
                gathered.append(_delays(bench, server, reader, 200))
    table = []
    rows = (("Median", 50, 0), ("99th percentile", 99, 0), ("The same, without the first ten of a run", 99, 10))
    for title, percentile, first in rows:
        delays = ([delay for run in each for delay in run[first:]] for each in runs.values())
        plain, ours = (statistics.quantiles(each, n=100)[percentile - 1] for each in delays)
        table.append([title, f"{plain:.0f}", f"{ours:.0f}", f"{ours / plain:.2f}"])
    header = ["", "libpq loop", "walsift", "Ratio (goal 1.1)"]
    print_table("From commit to event at 100 transactions a second, in µs", header, table)
