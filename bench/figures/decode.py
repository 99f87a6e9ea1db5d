"""Decoding a capture from memory."""

import shutil

from harness.bench import Bench, Probe, comparison, figure, print_table
from harness.build import ROOT, install
from harness.charts import draw_bars
from harness.process import named_values, output
from harness.workloads import capture_workloads

PEER = "pg-logical-replication"
GOALS = {"parser": "1.5", "parser, filter and suppressor": "2.5", "parser and JSON": "10"}


def _probes(bench: Bench, rounds: int) -> list[Probe]:
    return [
        Probe(workload.title, "decode", [str(capture), workload.spec, str(rounds)], list(GOALS))
        for workload, capture in capture_workloads(bench).items()
    ]


@comparison("decode")
def probes(bench: Bench) -> list[Probe]:
    return _probes(bench, 10)


@figure("decode", "the parser, the filter and JSON, beside a minimal loop and an npm package")
def decode(bench: Bench) -> None:
    if not shutil.which("npm"):
        install(["npm"])
    output(["npm", "install", "--silent", "--ignore-scripts", "--prefix", str(bench.work), f"{PEER}@2.5.0"])
    peer = shutil.copy(ROOT / "bench/peer.js", bench.work)
    times = {}
    for probe in _probes(bench, bench.rounds(40)):
        times[probe.title] = named_values([bench.program(probe.program), *probe.arguments])
        times[probe.title][PEER] = float(output(["node", peer, probe.arguments[0]]))

    table = [["floor, ns a message", "", *(f"{row['floor']:.1f}" for row in times.values())]]
    for name in ("memcpy", *GOALS, PEER):
        table.append([name, GOALS.get(name, ""), *(f"{row[name] / row['floor']:.3g}" for row in times.values())])
    table.append(["allocations in the second half", "0", *(f"{row['allocations']:.0f}" for row in times.values())])
    print_table("Decoding from memory, as multiples of the floor", ["", "Goal", *times], table)
    shown = {title: {name: row[name] / row["floor"] for name in (*GOALS, PEER)} for title, row in times.items()}
    draw_bars(bench.charts, "decode", "Decoding, in multiples of the floor (shorter is faster)", shown)
