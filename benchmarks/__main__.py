"""Measures Paceline side by side with its peers, and prints a Markdown table."""

import argparse
import importlib
import pkgutil
import sys

from benchmarks import cases
from benchmarks.measurement import BenchmarkError, Budget
from benchmarks.report import describe_machine, table


def parse_arguments() -> argparse.Namespace:
    names = [module.name for module in pkgutil.iter_modules(cases.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(names)} (default: all)")
    parser.add_argument("--prepare", action="store_true", help="only install the peers: needs the network")
    parser.add_argument("--pairs", type=int, default=5, help="turns for each side (default: 5)")
    parser.add_argument("--seconds", type=float, default=6, help="timed in a training run (default: 6)")
    parser.add_argument("--limit", type=float, default=600, help="seconds for one race (default: 600)")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(names):
        parser.error(f"unknown case {min(unknown)!r}; choose from {', '.join(names)}")
    if arguments.pairs < 1 or arguments.seconds < 2:
        parser.error("--pairs must be at least 1, and --seconds at least 2")
    arguments.cases = arguments.cases or names
    return arguments


def main() -> None:
    arguments = parse_arguments()
    chosen = [importlib.import_module(f"{cases.__name__}.{name}") for name in arguments.cases]
    peers = list(dict.fromkeys(peer for case in chosen for peer in case.PEERS))
    for peer in peers:
        peer.install()
    if arguments.prepare:
        return
    budget = Budget(arguments.pairs, arguments.seconds, arguments.limit)
    machine = describe_machine(peers, budget)  # first, so that the load is not our own
    print(table([row for case in chosen for row in case.run(budget)]), machine, sep="\n\n")


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
