"""A deposit, its bytes and its key.

The service saves a verdict under the key, and refuses that key with any other bytes. A held deposit
may be sent again after an upgrade, so no release may change either. Tests pin both.
"""

import functools
import hashlib
import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from types import MappingProxyType
from typing import Any, Self, TypeVar

import attrs

from ._amount import plain, to_amount
from ._errors import BadType, BadValue, check_count, invalid_deposit, wrong_type
from ._request_body import copy_json, encode_request

_TEXT_FIELDS = ("network", "asset", "tx_hash", "from_address", "to_address", "memo", "customer_ref")
FIELDS = ("deposit_ref", "amount", "transfer_index", *_TEXT_FIELDS)
_SEVERAL_SENDERS = "must be one str: put further senders in extra, under the service's own name"

T = TypeVar("T")


def idempotency_key(deposit_ref: str, round: int = 0) -> str:
    """Return the Idempotency-Key that `decide()` sends for this deposit in this round.

    The key is the same in every process and every release, so you can use it to find a request in
    the service's logs. Raises ValueError or TypeError for a blank ref or a bad round.
    """
    _check_ref(deposit_ref)
    check_count("round", round)
    key = "dep-" + hashlib.sha256(deposit_ref.encode()).hexdigest()
    return f"{key}-r{round}" if round else key


def _check_ref(value: object) -> None:
    if not isinstance(value, str):
        raise wrong_type("deposit_ref", "a str", value)
    if not value.strip():
        raise BadValue("deposit_ref", "is blank: pass the ledger's own id for this transfer")


def _to_extra(value: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    if value is None:
        return None
    if not isinstance(value, Mapping):
        raise wrong_type("extra", "a mapping", value)
    for name in FIELDS:
        if name in value:
            raise BadValue("extra", f"repeats {name}: pass it as its own argument")
    return MappingProxyType(copy_json("extra", value))


def _raises_invalid_deposit(cls: type[T]) -> type[T]:
    """Make every error of the constructor an InvalidDeposit, an unknown argument included."""
    construct: Callable[..., None] = cls.__init__

    @functools.wraps(construct)
    def __init__(self: T, /, *args: object, **fields: object) -> None:
        try:
            construct(self, *args, **fields)
        except (TypeError, ValueError) as error:
            deposit_ref = args[0] if args else fields.get("deposit_ref")
            raise invalid_deposit(error, deposit_ref) from None

    cls.__init__ = __init__  # type: ignore[assignment,method-assign]
    return cls


@_raises_invalid_deposit
@attrs.frozen
class Deposit:
    """One transfer that a ledger may credit. It is frozen, and can be pickled.

    Only `deposit_ref` is required, but the service can screen only what it is given. A field that
    can't be sent raises InvalidDeposit here, so `decide()` never fails on one.

    Attributes:
        deposit_ref: The ledger's own id for the transfer. Don't use a bare transaction hash,
            because one transaction can carry several transfers.
        network, asset: Such as "ethereum" and "USDC".
        amount: A Decimal, an int or a decimal string, in the main unit: ETH, not wei.
        tx_hash, transfer_index: The transaction, and the transfer's position in it.
        from_address, to_address, memo: The sender, the recipient, and any memo or tag.
        customer_ref: The ledger's id for the customer.
        extra: Further fields for the top level of the request, as JSON values.
    """

    deposit_ref: str
    network: str | None = attrs.field(default=None, kw_only=True)
    asset: str | None = attrs.field(default=None, kw_only=True)
    amount: Decimal | None = attrs.field(default=None, kw_only=True, converter=to_amount)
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
            value = getattr(self, name)
            if isinstance(value, str):
                fields[name] = value
            elif name == "from_address" and isinstance(value, list | tuple | set):
                raise BadType(name, f"{_SEVERAL_SENDERS}, and prove it with `foreshock preflight`")
            elif value is not None:
                raise wrong_type(name, "a str", value)
        if self.amount is not None:
            fields["amount"] = plain(self.amount)
        if self.transfer_index is not None:
            check_count("transfer_index", self.transfer_index)
            fields["transfer_index"] = self.transfer_index
        if self.extra:
            fields |= {name: value for name, value in self.extra.items() if value is not None}
        object.__setattr__(self, "_body", encode_request(fields))

    def to_json(self) -> str:
        """Return the exact text of the request.

        Store this for a held deposit. A later request must have the same bytes, and `from_json`
        gives a deposit that does.
        """
        return self._body.decode()

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Rebuild a deposit from `to_json()`, or from the `request_body` of an audit record.

        Raises InvalidDeposit for any other text, even the same JSON with other spacing. So store
        the text in a text column: a jsonb column would rewrite it.
        """
        named: dict[str, Any] = {}
        try:
            fields = json.loads(text)
            named = {name: fields.pop(name) for name in FIELDS if name in fields}
            deposit = cls(**named, extra=fields or None)
        except (AttributeError, RecursionError, TypeError, ValueError) as error:
            problem = BadValue("text", f"is not a deposit's request: {error}")
            raise invalid_deposit(problem, named.get("deposit_ref")) from None
        # Other text would be sent as other bytes, which the service refuses under the same key.
        canonical = deposit.to_json() if isinstance(text, str) else deposit._body
        if text.strip() != canonical:
            problem = BadValue("text", "is not a request as to_json() writes it: use Deposit(...)")
            raise invalid_deposit(problem, deposit.deposit_ref)
        return deposit

    def __reduce__(self) -> tuple[Any, ...]:
        # A mapping proxy can't be pickled.
        fields = {name: getattr(self, name) for name in FIELDS}
        extra = None if self.extra is None else dict(self.extra)
        return functools.partial(type(self), **fields, extra=extra), ()
