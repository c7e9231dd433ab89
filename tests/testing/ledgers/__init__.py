"""Ledgers for the drill to judge. Each of the others changes one thing in `base.Ledger`."""

from foreshock.testing import Drill, Sandbox
from foreshock.testing.matrix import SCENARIOS

HOOKS = ("handle", "credits", "blind_spots", "redrive", "rejected", "amount", "sweep", "restart")


def hooks_of(ledger, *, without=()):
    return {name: getattr(ledger, name) for name in HOOKS if name not in without}


def run(kind, play, *, without=()):
    """Put a new ledger through one scenario or story, and return it."""
    with Sandbox() as sandbox:
        drill = Drill(sandbox, SCENARIOS.get(play, play))
        ledger = kind(drill)
        try:
            drill.run(**hooks_of(ledger, without=without))
        finally:
            ledger.close()
        return ledger
