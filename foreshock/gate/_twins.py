"""Looking up a case's twins, at a cost that doesn't grow with the transfers in its transaction."""

import json
from collections.abc import Iterable, Sequence

from . import _transfers
from ._row import Row
from ._rules.steps import Twin
from ._transaction import Transaction
from ._transfers import Likeness, Probe

FEW = 8  # Up to so many cases of one hash are simply read. Beyond that, the indexes choose.


def hash_keys(row: Row) -> tuple[str, ...]:
    """Return the key of each spelling of the case's hash."""
    return _transfers.tx_keys(json.loads(row.request).get("tx_hash"))


def transfer_lock(row: Row) -> tuple[str, ...]:
    """Return the one key, if any, that a case and all its twins lock.

    Two twins must not both come to stand because each misses the other, or sees it in doubt.
    """
    return hash_keys(row)[:1]


def twins(tx: Transaction, row: Row) -> list[Twin]:
    """Find all the other cases that are, or may be, the same transfer, oldest first."""
    keys = hash_keys(row)
    # Most cases have their hash to themselves, which is cheaper to ask than to read whole rows.
    if not keys or not tx.has_another(keys, row.deposit_ref):
        return []
    return _among(_by_age(tx.matching(_probes(row, keys), None)), row)


class Arrivals:
    """The stored cases that a batch of deliveries meets, mostly read in one statement."""

    def __init__(self, tx: Transaction, rows: Sequence[Row]) -> None:
        self._tx = tx
        self._keys = {row.deposit_ref: hash_keys(row) for row in rows}
        probes: list[Probe] = [{"deposit_ref": tuple(self._keys)}]
        if all_keys := {key for keys in self._keys.values() for key in keys}:
            probes.append({"tx_key": tuple(sorted(all_keys))})
        limit = FEW + 2 * len(rows)
        found = tx.matching(probes, limit)
        self._is_complete = len(found) < limit
        self._stored = {row.deposit_ref: row for row in _by_age(found)}
        self._new: list[Row] = []

    def stored(self, ref: str) -> Row | None:
        return self._stored.get(ref)

    def add(self, row: Row) -> list[Twin]:
        """Count a new case in, and return some of its twins if it has any."""
        keys = self._keys[row.deposit_ref]
        stored = list(self._stored.values())
        if keys and not self._is_complete:
            stored = _by_age(self._tx.matching(_probes(row, keys), FEW))
        sharing = [other for other in (*stored, *self._new) if other.tx_key in keys]
        self._new.append(row)
        return _among(sharing, row)


def _probes(row: Row, keys: tuple[str, ...]) -> list[Probe]:
    return [{"tx_key": keys, **probe} for probe in _transfers.probes(row)]


def _by_age(rows: Iterable[Row]) -> list[Row]:
    by_id = {row.id: row for row in rows}
    return [by_id[id] for id in sorted(by_id)]


def _among(sharing: Iterable[Row], row: Row) -> list[Twin]:
    found = []
    for other in sharing:
        likeness = _transfers.likeness(row, other)
        if other.deposit_ref != row.deposit_ref and likeness is not Likeness.DISTINCT:
            found.append(Twin(other, is_same=likeness is Likeness.SAME))
    return found
