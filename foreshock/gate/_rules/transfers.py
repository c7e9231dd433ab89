"""When two refs name one transfer. A *key* is a digest of one field, for comparing cases.

Keys are stored, so the way in which one is made must never change.

Two feeds give one transfer the same hash. They may differ in its labels (`network`, `asset`) and
its index, in how they spell its recipient, and in how they round its amount.
"""

import base64
import hashlib
import re
from enum import Enum

from ..._amount import plain
from ..._deposit import Deposit
from .._row import Transfer

_HEX = re.compile(r"(?:0x)?([0-9a-f]+)", re.IGNORECASE)
_BECH32 = re.compile(r"[a-z_]+1[02-9ac-hj-np-z]{6,}", re.IGNORECASE | re.ASCII)
_BASE64_HASH = re.compile(r"([A-Za-z0-9+/_-]{43})=?")

# A look-up of cases: for each column, the values that it may have. `(None,)` asks for NULL.
Probe = dict[str, tuple[str | int | None, ...]]


class Likeness(Enum):
    SAME = "the same transfer"
    PERHAPS = "perhaps the same transfer"
    DISTINCT = "another transfer"


# Keys


def transfer_of(deposit: Deposit) -> Transfer:
    return Transfer(
        tx_key=_tx_key(deposit.tx_hash),
        transfer_index=deposit.transfer_index,
        to_key=address_key(deposit.to_address),
        customer_key=text_key(deposit.customer_ref),
        from_key=address_key(deposit.from_address),
        amount_key=text_key(None if deposit.amount is None else plain(deposit.amount)),
        network_key=_label_key(deposit.network),
        asset_key=_label_key(deposit.asset),
    )


def tx_keys(tx_hash: str | None) -> tuple[str, ...]:
    """Return the key of each spelling of a hash. The first is the same for all of them."""
    keys = map(_tx_key, _spellings((tx_hash or "").strip()))
    return tuple(dict.fromkeys(key for key in keys if key is not None))


def address_key(address: str | None) -> str:
    text = (address or "").strip()
    if _BECH32.fullmatch(text):
        text = text.lower()
    return text_key(_folded_if_hex(text))


def text_key(text: str | None) -> str:
    """Digest text as it is. A digest fits any index and any encoding."""
    if text is None or not text.strip():
        return ""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]


def _label_key(label: str | None) -> str:
    return text_key((label or "").strip().casefold())


def _tx_key(tx_hash: str | None) -> str | None:
    text = _folded_if_hex((tx_hash or "").strip())
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest() if text else None


def _folded_if_hex(text: str) -> str:
    # In base58 and base64, letter case is part of the value.
    digits = _HEX.fullmatch(text)
    return digits[1].lower() if digits else text


def _spellings(text: str) -> list[str]:
    digits = _HEX.fullmatch(text)
    if digits and len(digits[1]) == 64:
        raw = bytes.fromhex(digits[1])
    elif not digits and (letters := _BASE64_HASH.fullmatch(text)):
        raw = base64.urlsafe_b64decode(letters[1] + "=")
    else:
        return [text]
    padded = [base64.b64encode(raw).decode(), base64.urlsafe_b64encode(raw).decode()]
    encodings = padded + [each.removesuffix("=") for each in padded]
    if not digits and text not in encodings:
        return [text]  # It only looks like base64, as a hash in base58 can.
    return [raw.hex(), *encodings]


# Comparison


def likeness(a: Transfer, b: Transfer) -> Likeness:
    """Compare two transfers that have one hash. The first rule that fits decides."""
    indexes_given = (a.transfer_index is not None) + (b.transfer_index is not None)
    same_index = indexes_given == 2 and a.transfer_index == b.transfer_index
    labels_agree = _agree(a.network_key, b.network_key) and _agree(a.asset_key, b.asset_key)
    if a.to_key and b.to_key:
        recipients_agree = a.to_key == b.to_key
    else:
        recipients_agree = _agree(a.customer_key, b.customer_key)
    amounts_agree = _agree(a.amount_key, b.amount_key)
    payments_agree = recipients_agree and amounts_agree
    same_customer = bool(a.customer_key) and a.customer_key == b.customer_key

    if payments_agree and same_index:
        return Likeness.SAME
    if payments_agree and labels_agree and indexes_given == 0:
        return Likeness.SAME
    if payments_agree or same_index:
        return Likeness.PERHAPS
    # With no index to tell them apart, two addresses of one customer may be two spellings of one.
    may_be_one_recipient = indexes_given < 2 and (recipients_agree or same_customer)
    if may_be_one_recipient and (amounts_agree or labels_agree):
        return Likeness.PERHAPS
    return Likeness.DISTINCT


def _agree(ours: str, theirs: str) -> bool:
    """Two values differ only if both are given."""
    return ours == theirs or not ours or not theirs


def given_keys(transfer: Transfer) -> tuple[str, ...]:
    """Name the keys that `likeness` compares and that this transfer has."""
    names = ("to_key", "customer_key", "amount_key", "network_key", "asset_key")
    return tuple(name for name in names if getattr(transfer, name))


def keys_that_must_match(ours: Transfer, given_by_theirs: tuple[str, ...]) -> tuple[str, ...]:
    """Name the keys that must be equal for `likeness` to say SAME.

    The other transfer has our hash and our index, or no index if we have none.
    """
    both_give = [name for name in given_keys(ours) if name in given_by_theirs]
    ignored = {"customer_key"} if "to_key" in both_give else set()
    if ours.transfer_index is not None:
        ignored |= {"network_key", "asset_key"}
    return tuple(name for name in both_give if name not in ignored)


def probes(transfer: Transfer) -> list[Probe]:
    """Turn `likeness` into look-ups that an index can answer. Only twins match one of them."""
    amount = _agreeing("amount_key", transfer.amount_key)
    labels = _agreeing("network_key", transfer.network_key)
    labels |= _agreeing("asset_key", transfer.asset_key)
    customer = _agreeing("customer_key", transfer.customer_key)
    recipients = [customer]
    if transfer.to_key:
        recipients = [{"to_key": (transfer.to_key,)}, {"to_key": ("",), **customer}]

    found = [recipient | amount for recipient in recipients]
    index_is_missing: Probe = {}
    if transfer.transfer_index is not None:
        found.append({"transfer_index": (transfer.transfer_index,)})
        index_is_missing = {"transfer_index": (None,)}
    found += [index_is_missing | recipient | labels for recipient in recipients]
    if transfer.to_key and transfer.customer_key:
        same_customer = index_is_missing | {"customer_key": (transfer.customer_key,)}
        found += [same_customer | amount, same_customer | labels]
    return found


def _agreeing(column: str, key: str) -> Probe:
    return {column: (key, "")} if key else {}
