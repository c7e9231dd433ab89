"""Finding a case's twins, and writing its changes to them.

Neither costs more when the blockchain transaction has many other transfers.
"""

import json
from collections.abc import Iterable, Mapping, Sequence

import attrs

from .._row import Row
from .._rules import transfers
from .._rules.transfers import Likeness, Probe
from .._rules.transitions import Change, Twin
from .._rules.twins import MOST_TWINS_TOLD_OF_A_NEW_CASE, to_tell, told
from .sql import Transaction

# Up to so many cases of one hash are all read. Beyond that, we look twins up by index.
FEW_CASES_PER_HASH = 8


def hash_keys(row: Row) -> tuple[str, ...]:
    """Return the key of each spelling of the case's hash."""
    return transfers.tx_keys(json.loads(row.request).get("tx_hash"))


def transfer_lock(row: Row) -> tuple[str, ...]:
    """Return the one key, if any, that a case and all its twins lock.

    Twins are changed one at a time under it. Otherwise two could each be let through because
    neither saw the other, and two writes that lock each other's cases would deadlock.
    """
    return hash_keys(row)[:1]


def find_twins(tx: Transaction, row: Row) -> list[Twin]:
    """Find all the other cases that are, or may be, the same transfer, oldest first."""
    keys = hash_keys(row)
    # Most cases have their hash to themselves, which is cheaper to ask than to read whole rows.
    if not keys or not tx.has_another(keys, row.deposit_ref):
        return []
    return _among(_by_age(tx.matching(_probes(row, keys), None)), row)


def with_twins(
    tx: Transaction, changes: Sequence[Change], twins_of: Mapping[str, Sequence[Twin]], now: float
) -> list[Change]:
    """Add to each change what it does to its twins, and lock those.

    `twins_of` has the twins of each changed ref. The caller must hold their transfers' locks.
    """
    refs_to_tell = [to_tell(each, twins_of.get(each.new.deposit_ref, ())) for each in changes]
    # A twin may be changed twice in one write, and the second change must build on the first.
    latest = {each.new.deposit_ref: each.new for each in changes if each.new != each.old}
    latest |= tx.locked({ref for refs in refs_to_tell for ref in refs if ref not in latest})
    completed = []
    for change, refs in zip(changes, refs_to_tell, strict=True):
        theirs = tuple(told(latest[ref], change, now) for ref in refs)
        latest |= {each.new.deposit_ref: each.new for each in theirs}
        completed.append(attrs.evolve(change, twins=theirs))
    return completed


class KnownCases:
    """The cases that share a ref or a hash with some deliveries. One statement reads most."""

    def __init__(self, tx: Transaction, rows: Sequence[Row]) -> None:
        self._tx = tx
        self._keys = {row.deposit_ref: hash_keys(row) for row in rows}
        probes: list[Probe] = [{"deposit_ref": tuple(self._keys)}]
        if all_keys := {key for keys in self._keys.values() for key in keys}:
            probes.append({"tx_key": tuple(sorted(all_keys))})
        limit = FEW_CASES_PER_HASH + 2 * len(rows)
        found = tx.matching(probes, limit)
        self._is_complete = len(found) < limit
        self._stored = {row.deposit_ref: row for row in _by_age(found)}
        self._new: list[Row] = []
        self.twins_of: dict[str, list[Twin]] = {}

    def stored(self, ref: str) -> Row | None:
        return self._stored.get(ref)

    def add(self, row: Row) -> list[Twin]:
        """Add a new case, and return its twins. If it has very many, some are left out."""
        keys = self._keys[row.deposit_ref]
        stored = list(self._stored.values())
        if keys and not self._is_complete:
            stored = _by_age(
                self._tx.matching(_probes(row, keys), MOST_TWINS_TOLD_OF_A_NEW_CASE + 1)
            )
        sharing = [other for other in (*stored, *self._new) if other.tx_key in keys]
        self._new.append(row)
        self.twins_of[row.deposit_ref] = _among(sharing, row)
        return self.twins_of[row.deposit_ref]


def _probes(row: Row, keys: tuple[str, ...]) -> list[Probe]:
    # Given a single key, PostgreSQL expects a single case, picks any index that starts with the
    # hash, and reads the whole transaction. Given several, it picks the index that fits the probe.
    # So a single key is repeated.
    keys = keys if len(keys) > 1 else keys * 5
    return [{"tx_key": keys, **probe} for probe in transfers.probes(row)]


def _by_age(rows: Iterable[Row]) -> list[Row]:
    by_id = {row.id: row for row in rows}
    return [by_id[id] for id in sorted(by_id)]


def _among(sharing: Iterable[Row], row: Row) -> list[Twin]:
    found = []
    for other in sharing:
        likeness = transfers.likeness(row, other)
        if other.deposit_ref != row.deposit_ref and likeness is not Likeness.DISTINCT:
            found.append(Twin(other, is_same=likeness is Likeness.SAME))
    return found
