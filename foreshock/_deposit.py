"""A deposit, its bytes and its key.

The service stores a verdict under the key and compares the bytes. Both outlive deploys, so
neither may ever change: golden vectors hold them.
"""

import functools
import hashlib
import re
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from types import MappingProxyType
from typing import Any

import attrs

from ._http.request_body import copy_json, encode_request

MAX_DIGITS = 78  # Those of 2**256, the largest amount on any chain.
MAX_ROUND = 2**63 - 1  # Fits a BIGINT column.

_TEXT_FIELDS = ("network", "asset", "tx_hash", "from_address", "to_address", "memo", "customer_ref")
FIELDS = ("deposit_ref", "amount", "transfer_index", *_TEXT_FIELDS)

# Stricter than Decimal, which also takes spaces, underscores and other scripts' digits.
_DECIMAL = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_TOO_LONG = f"amount must have at most {MAX_DIGITS} digits on either side of the point"


def idempotency_key(deposit_ref: str, round: int = 0) -> str:
    """Return the key of one round of one deposit: the same in every process and release."""
    _check_ref(deposit_ref)
    check_count("round", round)
    key = "dep-" + hashlib.sha256(deposit_ref.encode()).hexdigest()
    return f"{key}-r{round}" if round else key


def _check_ref(value: object) -> None:
    if not isinstance(value, str):
        raise TypeError(f"deposit_ref must be a str, not {type(value).__name__}")
    if not value.strip():
        raise ValueError("deposit_ref is blank: pass the ledger's own id for this transfer")


def check_count(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    if not 0 <= value <= MAX_ROUND:
        raise ValueError(f"{name} must be from 0 to 2**63 - 1")


def _to_amount(value: Decimal | int | str | None) -> Decimal | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Decimal | int | str):
        raise TypeError(
            f"amount must be a Decimal, an int or a string like '1.10', "
            f"not {type(value).__name__}: it has to be exact"
        )
    if isinstance(value, str) and not _DECIMAL.fullmatch(value):
        raise ValueError("amount must be digits with a point for the fraction, like '1250.50'")
    if isinstance(value, int) and abs(value) >= 10**MAX_DIGITS:
        raise ValueError(_TOO_LONG)
    try:
        amount = Decimal(value)
    except InvalidOperation:
        raise ValueError(_TOO_LONG) from None
    if not amount.is_finite() or amount < 0:
        raise ValueError("amount must be finite and not negative")
    return amount or Decimal(0)  # A zero can have a sign, and an exponent of any size.


def _plain(amount: Decimal) -> str:
    """Write an amount exactly, in one way. Decimal.normalize() would round to 28 digits."""
    if not -MAX_DIGITS <= amount.adjusted() < MAX_DIGITS:
        raise ValueError(_TOO_LONG)
    whole, _, fraction = f"{amount:f}".partition(".")
    fraction = fraction.rstrip("0")
    if len(fraction) > MAX_DIGITS:
        raise ValueError(_TOO_LONG)
    return f"{whole}.{fraction}" if fraction else whole


def _to_extra(value: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    if value is None:
        return None
    if not isinstance(value, Mapping):
        raise TypeError(f"extra must be a mapping, not {type(value).__name__}")
    if repeated := [name for name in FIELDS if name in value]:
        raise ValueError(f"extra repeats {repeated[0]}: pass it as its own argument")
    return MappingProxyType(copy_json("extra", value))


@attrs.frozen
class Deposit:
    """One creditable transfer. If it can be constructed, it can be sent.

    `deposit_ref` is the ledger's own id for the transfer. A bare transaction hash won't do, as
    one transaction can carry several. `amount` is in the main unit: ETH, not wei.
    """

    deposit_ref: str
    network: str | None = attrs.field(default=None, kw_only=True)
    asset: str | None = attrs.field(default=None, kw_only=True)
    amount: Decimal | None = attrs.field(default=None, kw_only=True, converter=_to_amount)
    tx_hash: str | None = attrs.field(default=None, kw_only=True)
    transfer_index: int | None = attrs.field(default=None, kw_only=True)
    from_address: str | None = attrs.field(default=None, kw_only=True)
    to_address: str | None = attrs.field(default=None, kw_only=True)
    memo: str | None = attrs.field(default=None, kw_only=True)
    customer_ref: str | None = attrs.field(default=None, kw_only=True)
    extra: Mapping[str, Any] | None = attrs.field(
        default=None, kw_only=True, converter=_to_extra, eq=False
    )
    _body: bytes = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        _check_ref(self.deposit_ref)
        fields: dict[str, Any] = {"deposit_ref": self.deposit_ref}
        for name in _TEXT_FIELDS:
            if isinstance(value := getattr(self, name), str):
                fields[name] = value
            elif value is not None:
                raise TypeError(f"{name} must be a str, not {type(value).__name__}")
        if self.amount is not None:
            fields["amount"] = _plain(self.amount)
        if self.transfer_index is not None:
            check_count("transfer_index", self.transfer_index)
            fields["transfer_index"] = self.transfer_index
        if self.extra:
            fields.update(item for item in self.extra.items() if item[1] is not None)
        object.__setattr__(self, "_body", encode_request(fields))

    def __reduce__(self) -> tuple[Any, ...]:
        # A mapping proxy can't be pickled.
        fields = {name: getattr(self, name) for name in FIELDS}
        extra = None if self.extra is None else dict(self.extra)
        return functools.partial(type(self), **fields, extra=extra), ()
