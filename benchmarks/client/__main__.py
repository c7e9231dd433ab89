"""What decide() costs beside its peers, as a Markdown table. It takes under four minutes."""

import argparse
import logging
import platform
from importlib.metadata import version

from benchmarks.client import cost, latency, load, server, startup
from benchmarks.client.contenders import CONTENDERS
from benchmarks.client.table import line

MEASURES = {
    "round-trip": latency.round_trip,
    "deadline": latency.deadline,
    "cpu": cost.cpu,
    "no-echo": cost.no_echo,
    "threads": load.threads,
    "tasks": load.tasks,
    "overload": load.overload,
    "startup": startup.first_answer,
    "memory": cost.memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.client", description=__doc__)
    parser.add_argument("--only", choices=MEASURES, help="run one measure")
    only = parser.parse_args().only
    logging.getLogger("foreshock").addHandler(logging.NullHandler())
    versions = ", ".join(f"{name} {version(name)}" for name in CONTENDERS if name != "foreshock")
    print(f"Python {platform.python_version()} on {platform.machine()}, {versions}")
    print("In brackets is foreshock's figure over theirs.\n")
    print(line("Measure", {name: name for name in CONTENDERS}))
    print("|---" * (len(CONTENDERS) + 1) + "|")
    for name in [only] if only else MEASURES:
        with server.running() as service:  # A new one, with no work left from the last measure.
            for row in MEASURES[name](service):
                print(row, flush=True)


if __name__ == "__main__":
    main()
