"""`foreshock demo`: shows each verdict, and two recoveries, without the real service."""

import click
from rich import box
from rich.table import Table
from rich.text import Text

from .._decision import Decision, Verdict
from .._deposit import Deposit
from .._errors import needs_extra
from .common import console, silence_sdk_logs

_COLOURS = {Verdict.CREDIT: "green", Verdict.HOLD: "yellow", Verdict.REJECT: "red"}

_CLEAN = Deposit("dep_1001", network="ethereum", asset="USDC", amount="250.00")
_SANCTIONED = Deposit("dep_1002", network="ethereum", asset="ETH", amount="12.5")
_DEGRADED = Deposit("dep_1003", network="bitcoin", asset="BTC", amount="0.042")
_IN_OUTAGE = Deposit("dep_1004", network="tron", asset="USDT", amount="9800")
_HUNG = Deposit("dep_1005", network="solana", asset="USDC", amount="75.20")

_STORY = [
    (_CLEAN, "credit", "Clean sender"),
    (_SANCTIONED, "reject", "Sanctioned sender"),
    (_DEGRADED, "screening_degraded", "Screening degraded"),
    (_DEGRADED, "credit", "Recovered, next round"),
    (_IN_OUTAGE, "unavailable", "Outage: 503"),
    (_IN_OUTAGE, "credit", "Recovered, same key"),
    (_HUNG, "hang", "Service hangs"),
]


@click.command()
def demo() -> None:
    """Decide a few deposits against a local sandbox."""
    with needs_extra("cli"):
        from ..testing.sandbox import Sandbox

    silence_sdk_logs()
    table = Table("Deposit", "What happened", "Verdict", "Why", "Next step", box=box.SIMPLE_HEAD)
    rounds: dict[Deposit, int] = {}
    with Sandbox() as sandbox:
        client = sandbox.client(timeout=1.0)
        for deposit, scenario, happening in _STORY:
            sandbox.play(scenario)
            decision = client.decide(deposit, round=rounds.get(deposit, 0))
            rounds[deposit] = decision.next_round
            verdict = Text(decision.verdict, style=f"bold {_COLOURS[decision.verdict]}")
            table.add_row(
                deposit.deposit_ref, happening, verdict, _why(decision), decision.next_step
            )
    console().print(table)
    console().print("Only a parsed 200 that says CREDIT moves money. Every fault is a HOLD.")


def _why(decision: Decision) -> str:
    return decision.cause or ", ".join(decision.reason_codes) or f"risk {decision.risk_level}"
