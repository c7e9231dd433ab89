"""Run the whole drill, with every hook, on each ledger: `python -m benchmarks.drill`."""

import logging
import sys
import tempfile
from pathlib import Path

from foreshock.testing import MATRIX, Drill, Sandbox
from foreshock.testing.stories import STORIES

from .ledgers import UNSEEN, Ledger

HOOKS = ("handle", "credits", "blind_spots", "redrive", "rejected", "amount", "sweep")


def run(kind, play):
    with tempfile.TemporaryDirectory() as folder, Sandbox() as sandbox:
        drill = Drill(sandbox, play)
        path = Path(folder, "ledger.db")
        ledger = kind(drill.client, path)

        def restart():
            nonlocal ledger
            ledger = kind(drill.client, path)

        def hook(name):
            return lambda *arguments: getattr(ledger, name)(*arguments)

        drill.run(restart=restart, **{name: hook(name) for name in HOOKS})


def first_failure(kind):
    for play in [*MATRIX, *STORIES]:
        try:
            run(kind, play)
        except AssertionError as failure:
            return str(failure).splitlines()[0]
    return None


def main():
    logging.getLogger("foreshock").addHandler(logging.NullHandler())  # Each hold logs a warning.
    if failure := first_failure(Ledger):
        sys.exit(f"The right ledger fails, so a count would mean nothing. {failure}")
    caught = 0
    for kind in UNSEEN:
        failure = first_failure(kind)
        caught += failure is not None
        print(f"{kind.__name__}: {failure or 'MISSED'}", flush=True)
    print(f"The drill fails {caught} of {len(UNSEEN)} wrong ledgers, and passes the right one.")


if __name__ == "__main__":
    main()
