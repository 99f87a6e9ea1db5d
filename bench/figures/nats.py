"""walsift-nats as it drains a slot into a new stream, on one NATS node and on three."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.bench import Bench, figure, print_table
from harness.process import Usage, free_ports, measure, output, wait_until
from harness.server import Server, in_own_transactions, start_server

ROWS_A_TRANSACTION = 100


def _urls(ports: list[int]) -> str:
    return ",".join(f"nats://127.0.0.1:{port}" for port in ports)


@contextmanager
def _nodes(bench: Bench, count: int) -> Iterator[str]:
    """Runs a cluster, and gives its URLs."""
    program = shutil.which("nats-server", path=os.environ["PATH"] + ":/usr/sbin") or "nats-server"
    ports = free_ports(count * 2)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=bench.work)))
        for i in range(count):
            command = [program, "--addr", "127.0.0.1", "--port", str(ports[i]), "--name", f"n{i}"]
            command += ["--jetstream", "--store_dir", str(folder / str(i))]
            if count > 1:
                command += ["--cluster_name", "c", "--cluster", _urls([ports[count + i]])]
                command += ["--routes", _urls(ports[count:])]
            log = folder / f"{i}.log"
            node = stack.enter_context(subprocess.Popen(command, stderr=stack.enter_context(log.open("w"))))
            stack.callback(node.kill)
            wait_until("nats-server", lambda: "Server is ready" in log.read_text() or node.poll() is not None)
            if node.returncode is not None:
                raise SystemExit(f"nats-server did not start: {log.read_text()}")
        yield _urls(ports[:count])


def _publish(bench: Bench, server: Server, nodes: int, partitions: int, start: str, end: str) -> Usage:
    with _nodes(bench, nodes) as urls, server.copy_of("start"):
        command = [bench.program("walsift-nats"), *server.reader_options("p"), "--nats", urls, "--stream", "cdc"]
        command += ["--replicas", str(nodes), "--partitions", str(partitions)]
        output([*command, "-E", start])  # This only makes the stream.
        return measure([*command, "-E", end])


@figure("nats", "walsift-nats on one node and on three", ["libnats-dev", "nats-server"])
def nats(bench: Bench) -> None:
    rows = bench.size(30_000)
    insert = f"""INSERT INTO orders SELECT i, i % 1000, i % 9999 / 10.0, md5(i::text)
        FROM generate_series((g - 1) * {ROWS_A_TRANSACTION}, g * {ROWS_A_TRANSACTION} - 1) i"""
    cases = [(nodes, partitions) for nodes in (1, 3) for partitions in (1, 16, 256)]
    with start_server() as server:
        server.sql(
            "CREATE TABLE orders (id bigint PRIMARY KEY, customer int, total numeric(10, 2), note text)",
            "CREATE PUBLICATION p FOR TABLE orders",
        )
        start = server.create_slot("start")
        server.sql(in_own_transactions(rows // ROWS_A_TRANSACTION, insert), "CHECKPOINT")
        end = server.flushed_position()
        turns = [[_publish(bench, server, *case, start, end) for case in cases] for _ in range(bench.rounds(2))]
    table = []
    for case, runs in zip(cases, zip(*turns)):
        fastest = min(runs, key=lambda usage: float(usage.wall))
        table.append([*map(str, case), f"{rows / fastest.wall:,.0f}", f"{fastest.cpu * 1e6 / rows:.1f}"])
    print_table(f"Publishing {rows:,} rows", ["Nodes", "Partitions", "Rows a second", "Own CPU, µs a row"], table)
