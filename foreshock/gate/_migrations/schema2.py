"""Bringing the tables of schema 1, from foreshock 0.2, to schema 2. Both stores run this.

Any later release may run it, so it names its own columns and indexes. It works inside the caller's
transaction, a page at a time, and on the driver's own connection, where no query log can grow.
"""

import functools
import json
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from .._row import Transfer
from .._rules import transfers
from .._rules.transfers import Probe
from . import schema2_rules
from .drivers import Driver, Rows
from .schema2_rules import NewCase, OldCase, OtherCase, RawEvent

CASES = "foreshock_gate_cases"
PAGE = 2000
_SMALL_PAGE = 150  # A hash has up to five spellings, and an old SQLite takes 999 values.

_KEYS = ("to_key", "customer_key", "from_key", "amount_key", "network_key", "asset_key")
_DROPPED = ("claim", "basis", "asked_at", "rescreened_round", "ever_rejected")
# Each new column has the type of an old one, as the stores spell SQLite's types differently.
_TEXT, _TIME, _COUNT, _FLAG = "request", "received_at", "version", "coverage_degraded"
_ADDED = {
    **dict.fromkeys(_KEYS, _TEXT),
    "fencing_token": _COUNT,
    "hold_kind": _TEXT,
    "failing_since": _TIME,
    "answer": _TEXT,
    "screened_at": _TIME,
    "was_undated": _FLAG,
    "review_key": _TEXT,
    "service_named_pool": _FLAG,
    "release": _TEXT,
    "is_flagged": _FLAG,
    "was_held": _FLAG,
    "conflicts": _TEXT,
    "is_taken_over": _FLAG,
}
_NULLABLE = ("hold_kind", "failing_since", "screened_at", "review_key", "release")
_BLANK = {"was_undated": False, "is_flagged": False, "conflicts": ""}
_INDEXES = {
    "foreshock_gate_payment": "tx_key, to_key, amount_key",
    "foreshock_gate_payee": "tx_key, customer_key, amount_key",
    "foreshock_gate_customer": "customer_key, id",
    "foreshock_gate_sender": "from_key, id",
}

_OLD = tuple(attrs.fields_dict(OldCase))
_NEW = tuple(attrs.fields_dict(NewCase))
_new_values = operator.attrgetter(*_NEW)


def migrate(driver: Driver) -> None:
    """Upgrade the cases. A worker of 0.2 then fails, since its column `claim` is gone."""
    with driver.sole_use_of(CASES):
        now = driver.now()
        driver.add_columns(CASES, _ADDED)
        _classify(driver, now)
        required = [name for name in _ADDED if name not in _NULLABLE]
        driver.reshape(CASES, drop=_DROPPED, require=required)
        for name, columns in _INDEXES.items():
            driver.create_index(CASES, name, columns)
        driver.analyze(CASES)
        _hold_twins(driver, now)


def _classify(driver: Driver, now: float) -> None:
    for page in _pages(driver, ("deposit_ref", "request", *_OLD), "1 = 1", PAGE):
        rows = []
        events: list[tuple[str, RawEvent]] = []
        for id, ref, request, *values in page:
            old = OldCase(**dict(zip(_OLD, values, strict=True)))
            new, added = schema2_rules.classified(
                old, functools.partial(_history, driver, ref), now
            )
            keys = _keys(json.loads(request))
            rows.append((id, *keys, *_BLANK.values(), *_new_values(new)))
            events += [(ref, event) for event in added]
        driver.update(CASES, (*_KEYS, *_BLANK, *_NEW), rows)
        _append(driver, events)


def _keys(request: dict[str, Any]) -> tuple[str, ...]:
    """Give what `transfer_of` does, with no Deposit: a later one might refuse an old request."""
    return (
        transfers.address_key(request.get("to_address")),
        transfers.text_key(request.get("customer_ref")),
        transfers.address_key(request.get("from_address")),
        transfers.text_key(request.get("amount")),
        transfers.text_key(request.get("network", "").strip().casefold()),
        transfers.text_key(request.get("asset", "").strip().casefold()),
    )


def _history(driver: Driver, ref: str, kinds: tuple[str, ...]) -> Iterator[RawEvent]:
    # `+ 0` keeps a planner from walking all events in order, in search of this case's.
    sql = f"SELECT id, kind, record FROM {driver.table('foreshock_gate_events')} "
    sql += f"WHERE deposit_ref = ? AND kind IN ({_marks(kinds)}) AND id + 0 < ? "
    sql += f"ORDER BY id + 0 DESC LIMIT {_SMALL_PAGE}"
    before = 2**63 - 1
    while page := driver.run(sql, [ref, *kinds, before]):
        for _, kind, record in page:
            yield kind, json.loads(record)
        before = page[-1][0]


def _hold_twins(driver: Driver, now: float) -> None:
    columns = ("deposit_ref", "request", "transfer_index", *_KEYS)
    can_book = "next_step IS NOT NULL AND hold_kind <> 'IN_DOUBT' AND tx_key IS NOT NULL"
    for page in _pages(driver, columns, can_book, _SMALL_PAGE):
        hashes = [transfers.tx_keys(json.loads(row[2])["tx_hash"]) for row in page]
        counts = _count_cases(driver, [key for keys in hashes for key in keys])
        for (id, ref, _, index, *keys), spellings in zip(page, hashes, strict=True):
            if sum(counts.get(key, 0) for key in spellings) > 1:
                transfer = Transfer(transfer_index=index, **dict(zip(_KEYS, keys, strict=True)))
                _hold_if_twin(driver, id, ref, _same_or_perhaps(driver, transfer, spellings), now)


def _hold_if_twin(
    driver: Driver, id: int, ref: str, cases: dict[int, tuple[str, NewCase]], now: float
) -> None:
    _, case = cases.pop(id)
    twins = [OtherCase(name, other < id, each) for other, (name, each) in sorted(cases.items())]
    new, added = schema2_rules.among_twins(case, twins, now)
    if added:
        driver.update(CASES, _NEW, [(id, *_new_values(new))])
        _append(driver, [(ref, event) for event in added])


def _count_cases(driver: Driver, keys: list[str]) -> dict[str, int]:
    sql = f"SELECT tx_key, count(*) FROM {driver.table(CASES)} WHERE tx_key IN ({_marks(keys)})"
    return dict(driver.run(f"{sql} GROUP BY tx_key", keys))


def _same_or_perhaps(
    driver: Driver, transfer: Transfer, spellings: tuple[str, ...]
) -> dict[int, tuple[str, NewCase]]:
    """Read a transfer's case and its twins, by id."""
    select = f"SELECT id, deposit_ref, {', '.join(_NEW)} FROM {driver.table(CASES)}"
    found = {}
    for probe in _probes(transfer):
        conditions = []
        values: list[object] = []
        for column, allowed in {"tx_key": spellings, **probe}.items():
            if allowed == (None,):
                conditions.append(f"{column} IS NULL")
            else:
                conditions.append(f"{column} IN ({_marks(allowed)})")
                values += allowed
        for id, ref, *columns in driver.run(f"{select} WHERE {' AND '.join(conditions)}", values):
            found[id] = ref, NewCase(**dict(zip(_NEW, columns, strict=True)))
    return found


def _probes(transfer: Transfer) -> list[Probe]:
    """Find twins as foreshock 0.3 did. Later releases find more, and must not change this."""

    def agreeing(*columns: str) -> Probe:
        return {name: (key, "") for name in columns if (key := getattr(transfer, name))}

    labels = agreeing("network_key", "asset_key")
    recipients = [agreeing("customer_key")]
    if transfer.to_key:
        recipients = [{"to_key": (transfer.to_key,)}, {"to_key": ("",), **recipients[0]}]

    found = [recipient | agreeing("amount_key") for recipient in recipients]
    if transfer.transfer_index is None:
        return found + [recipient | labels for recipient in recipients]
    found.append({"transfer_index": (transfer.transfer_index,), **labels})
    return found + [{"transfer_index": (None,), **recipient, **labels} for recipient in recipients]


def _pages(driver: Driver, columns: Sequence[str], condition: str, size: int) -> Iterator[Rows]:
    """Read cases by id, which is the first value of each row."""
    sql = f"SELECT id, {', '.join(columns)} FROM {driver.table(CASES)} "
    sql += f"WHERE {condition} AND id > ? ORDER BY id LIMIT {size}"
    after = 0
    while page := driver.run(sql, [after]):
        yield page
        after = page[-1][0]


def _append(driver: Driver, events: Sequence[tuple[str, RawEvent]]) -> None:
    sql = f"INSERT INTO {driver.table('foreshock_gate_events')} (deposit_ref, kind, record, at) "
    sql += f"VALUES (?, ?, ?, {driver.clock})"
    for ref, (kind, record) in events:
        driver.run(sql, [ref, kind, json.dumps(record)])


def _marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))
