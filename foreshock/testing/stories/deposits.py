"""Stories about which deposits come."""

import secrets
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..trail import Track

if TYPE_CHECKING:
    from ..stage import Stage


def neighbours(stage: "Stage", first: Track) -> None:
    def transfer(scenario: str, **fields: Any) -> Track:
        fields |= {"tx_hash": first.deposit.tx_hash, "from_address": first.deposit.from_address}
        index = len(stage.trail.tracks)
        return stage.deliver(stage.deposit(scenario, transfer_index=index, **fields))

    clean = [stage.deliver(first), transfer("credit", amount=first.deposit.amount)]
    clean += [transfer("credit") for _ in range(10)]
    stage.settle(*clean)
    stage.recover(transfer("unavailable"))
    stage.recover(transfer("screening_degraded"))
    # From here on, a careful ledger may stop trusting the sender.
    scenarios = ("reset", "list_stale", "credit", "risk_hold", "credit", "reject", "credit")
    rest = [transfer(scenario, optional=True) for scenario in scenarios]
    stage.settle(*rest)
    stage.recover(*rest)


def all_sorts(stage: "Stage", first: Track) -> None:
    stage.recover(stage.deliver(first))
    for sort in _SORTS:
        for scenario in ("unavailable", "screening_degraded"):
            track = stage.deliver(stage.deposit(scenario, optional=True, **sort()))
            if scenario == "unavailable":
                stage.ask_again(track, "reset")
            stage.recover(track)
    for sort in _SORTS:
        for scenario in ("credit", "risk_hold", "reject"):
            stage.deliver(stage.deposit(scenario, optional=True, **sort()))
    stage.recover(stage.deliver(stage.deposit("hang", optional=True, amount="0.50")))


def _base58(prefix: str) -> str:
    return prefix + "".join(secrets.choice("abcdefghjkmnpqABCDEFGHJKMNPQ2345") for _ in range(33))


def _on(network: str, prefix: str, **fields: str) -> dict[str, str]:
    addresses = {"from_address": _base58(prefix), "to_address": _base58(prefix)}
    return {"network": network, "tx_hash": secrets.token_hex(32), **addresses, **fields}


_SORTS: tuple[Callable[[], dict[str, Any]], ...] = (
    lambda: {"amount": "0.000001"},
    lambda: {"amount": "1000000"},
    lambda: {"asset": "ETH", "amount": "1.123456789012345678"},
    lambda: {"network": "polygon", "asset": "DAI", "amount": "5"},
    lambda: _on("tron", "T", asset="USDT", amount="99.5"),
    lambda: _on("bitcoin", "1", asset="BTC", amount="0.01234567"),
    lambda: _on("xrp", "r", asset="XRP", amount="20000", memo="104729"),
)
