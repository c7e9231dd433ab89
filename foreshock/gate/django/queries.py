"""The gate's selections as conditions of Django's ORM, for the desk to count and page."""

from django.db.models import Q, QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.db.models.lookups import In

from .._db.queries import reading, search_probe
from .._db.sql import Selection, row_of
from .._row import Row
from .models import IS_OPEN, Case
from .store import DjangoStore


def now_of(using: str) -> float:
    """Read the database's clock."""
    with reading(DjangoStore(using)) as tx:
        return tx.now()


def rows_of(cases: QuerySet[Case]) -> list[Row]:
    return [row_of(values) for values in cases.values()]


def found_by(
    *, tx_hash: str | None = None, customer_ref: str | None = None, from_address: str | None = None
) -> Q:
    """Return the condition of `Gate.find`."""
    probe = search_probe(tx_hash, customer_ref, from_address)
    return Q(**{f"{column}__in": keys for column, keys in probe.items()})


def matching(selection: Selection) -> Q:
    step, *others = selection.next_steps
    # With several steps, keep SQLite from using their index, after which it must sort.
    one_of = In(Concat("next_step", Value(""), output_field=TextField()), selection.next_steps)
    condition = IS_OPEN & (Q(one_of) if others else Q(next_step=step))
    if selection.cause is not None:
        condition &= Q(cause=selection.cause)
    if selection.risk_level is not None:
        condition &= Q(risk_level=selection.risk_level)
    if selection.risk_level_not_in:
        condition &= ~Q(risk_level__in=selection.risk_level_not_in)  # Django lets NULL through.
    return condition
