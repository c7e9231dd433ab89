"""When two refs name one transfer."""

import hashlib
import re

from .._deposit import Deposit

_HEX = re.compile(r"(?:0x)?([0-9a-f]+)", re.IGNORECASE)


def tx_key(deposit: Deposit) -> str | None:
    """Digest the transaction's hash. Keys are stored, so this may never change."""
    text = (deposit.tx_hash or "").strip()
    if not text:
        return None
    # Letter case is part of a hash in base58 or base64.
    if digits := _HEX.fullmatch(text):
        text = digits[1].lower()
    return hashlib.sha256(text.encode()).hexdigest()


def could_be_one(a: Deposit, b: Deposit) -> bool:
    """Compare two deposits whose hash and index match. An absent field matches any."""
    pairs = (_name(a.network), _name(b.network)), (_name(a.asset), _name(b.asset))
    return all(ours == theirs or not ours or not theirs for ours, theirs in pairs)


def _name(text: str | None) -> str:
    return (text or "").strip().casefold()
