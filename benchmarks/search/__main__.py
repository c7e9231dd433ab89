"""Run with `python -m benchmarks.search`. It fails if the search catches too few mistakes.

Each mistake is planted in a copy of the package, and searched with the bounds of `make test`.
"""

import argparse
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.gate.search.explore import explore
from tests.gate.search.scenarios import QUICK, WIDE

from .plants import PLANTS

ROOT = Path(__file__).parents[2]
MUST_CATCH = 45


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wide", action="store_true", help="also time the bounds of test-all")
    parser.add_argument("--plant", help="show the traces of the mistakes with this in their name")
    parser.add_argument("--first-violation", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    logging.disable()  # The client logs each HOLD.

    if arguments.first_violation:
        print(first_violation(), end="")
    elif arguments.plant:
        for plant in PLANTS:
            if arguments.plant in plant.name:
                print(f"{plant.name}: {search_with(plant) or 'MISSED'}")
    else:
        measure(QUICK | WIDE if arguments.wide else QUICK)
        if count_caught() < MUST_CATCH:
            sys.exit(f"The search must catch {MUST_CATCH}.")


def measure(scenarios):
    print(f"{'Scenario':36}{'States':>9}{'CPU s':>8}")
    began = time.process_time()
    states = 0
    for name, scenario in scenarios.items():
        start = time.process_time()
        outcome = explore(scenario)
        if outcome.violation:
            sys.exit(f"The rules fail with nothing planted. {outcome.violation}")
        states += outcome.states
        print(f"{name:36}{outcome.states:9,}{time.process_time() - start:8.1f}", flush=True)
    print(f"{'In all':36}{states:9,}{time.process_time() - began:8.1f}\n")


def count_caught():
    caught = 0
    for plant in PLANTS:
        violation = search_with(plant)
        caught += bool(violation)
        print(f"{plant.name:56}{violation.splitlines()[0] if violation else 'MISSED'}", flush=True)
    print(f"\nThe search caught {caught} of {len(PLANTS)}.")
    return caught


def search_with(plant):
    """Return the first violation and its trace, or "". A search that crashes catches nothing."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("foreshock", "api"):
            shutil.copytree(ROOT / name, Path(folder, name))
        path = Path(folder, "foreshock", "gate", plant.file)
        source = path.read_text()
        if source.count(plant.old) != 1:
            sys.exit(f"{plant.file} has changed, so rewrite the plant {plant.name!r}.")
        path.write_text(source.replace(plant.old, plant.new))
        # Python looks in the working directory first, and so finds the copy.
        return subprocess.run(
            [sys.executable, "-m", __package__, "--first-violation"],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout


def first_violation():
    violations = (explore(scenario).violation for scenario in QUICK.values())
    return next(filter(None, violations), "")


if __name__ == "__main__":
    main()
