"""Runs the same tools on twisted_mcp and on its peers, in turns, and checks the answers."""

import argparse
import json
import shutil
import sys
from pathlib import Path
from statistics import median

from . import clients, gateways, posts, stalls, stdio, streams, team
from .contenders import OURS, machine, missing
from .table import markdown, verdicts

# Each is a module that has CONTENDERS, ROUNDS, FIGURES and
# `measure(name, quick)`, which gives one round's value for each figure that the contender can be
# measured for. It may have `warm(name)`.
BENCHMARKS = {
    "stdio": stdio,
    "http": posts,
    "streams": streams,
    "stalls": stalls,
    "client": clients,
    "gateway": gateways,
    "team": team,
}


def runOnce(title, quick):
    """By contender, the figures of each round."""
    benchmark = BENCHMARKS[title]
    names = list(benchmark.CONTENDERS)
    samples = {name: [] for name in names}
    for name in names if hasattr(benchmark, "warm") else ():
        benchmark.warm(name)
    for turn in range(1 if quick else benchmark.ROUNDS):
        # In rotation, so that no one always follows the same neighbour.
        for name in names[turn:] + names[:turn]:
            print(f"{title}, round {turn + 1}: {name}", file=sys.stderr)
            samples[name].append(benchmark.measure(name, quick))
    return samples


def figuresOf(title, runs):
    for key, figure in BENCHMARKS[title].FIGURES.items():
        entered = [name for name, samples in runs[0].items() if key in samples[0]]
        rounds = {name: [[each[key] for each in run[name]] for run in runs] for name in entered}
        medians = {name: median(map(median, values)) for name, values in rounds.items()}
        yield {
            "key": key,
            "label": figure.label,
            "higherIsBetter": figure.higherIsBetter,
            "medians": medians,
            "rounds": rounds,
            "targets": list(figure.judged(medians, OURS)),
        }


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
    parser.add_argument("titles", nargs="*", metavar="|".join(BENCHMARKS), help="default: all")
    parser.add_argument(
        "--quick", action="store_true", help="one short round, to see that it works"
    )
    parser.add_argument("--runs", type=int, default=1, help="take the median of this many runs")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every round's figures")
    options = parser.parse_args()
    titles = options.titles or list(BENCHMARKS)
    if unknown := set(titles) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {min(unknown)!r}; there are: {', '.join(BENCHMARKS)}")
    if absent := missing() + ["wrk"] * (
        bool({"http", "gateway"} & {*titles}) and not shutil.which("wrk")
    ):
        parser.error(f"{', '.join(absent)}: not installed; run .ci/peers")
    report = machine() | {"quick": options.quick}
    runs = [{title: runOnce(title, options.quick) for title in titles} for _ in range(options.runs)]
    report["figures"] = [
        figure for title in titles for figure in figuresOf(title, [run[title] for run in runs])
    ]
    print(markdown(report), verdicts(report), sep="\n\n")
    if options.json:
        options.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
