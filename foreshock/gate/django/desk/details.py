"""A deposit's fields under their labels, and how two deposits differ."""

import json
from typing import NamedTuple

from ...._deposit import Deposit


class Difference(NamedTuple):
    name: str
    values: tuple[str | None, str | None]


def amount_of(deposit: Deposit) -> str | None:
    return None if deposit.amount is None else f"{deposit.amount:,f}"


def fields_of(deposit: Deposit, *, quoted: bool = False) -> dict[str, str]:
    """List all that the deposit gives, except its ref. `quoted` tells "1" from 1 in `extra`."""
    named = {
        "Customer": deposit.customer_ref,
        "Amount": amount_of(deposit),
        "Asset": deposit.asset,
        "Network": deposit.network,
        "From": deposit.from_address,
        "To": deposit.to_address,
        "Transaction": deposit.tx_hash,
        "Transfer no.": deposit.transfer_index,
        "Memo": deposit.memo,
    }
    fields = {name: str(value) for name, value in named.items() if value is not None}
    for name, value in (deposit.extra or {}).items():
        as_json = json.dumps(value, ensure_ascii=False, default=str)
        # The prefix keeps an extra field from passing for one of those above.
        fields[f"Extra: {name}"] = value if isinstance(value, str) and not quoted else as_json
    return fields


def differences(one: Deposit, other: Deposit) -> list[Difference]:
    ours = fields_of(one, quoted=True)
    theirs = fields_of(other, quoted=True)
    return [
        Difference(name, (ours.get(name), theirs.get(name)))
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    ]
