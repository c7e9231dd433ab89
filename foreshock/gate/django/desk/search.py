"""Which cases the queue shows: its filters, its search and its pages."""

import re
from typing import Any

import attrs
from django import forms
from django.db import models

from ... import Gate
from ..._checks import MAX_REF_BYTES
from ..._reports import ranks
from ..._row import Row
from ..conf import alias_of
from ..models import IS_OPEN, Case
from ..queries import found_by, matching, rows_of
from . import words

PAGE = 50
MOST_COUNTED = 1000  # Counting further would read the whole table.

_STATES = {
    "": "Waiting (search: any)",
    "WAITING": "Waiting",
    **{state: said.title for state, said in words.STATES.items()},
    "ANY": "Any",
}
_STEPS = {"": "Any", **{step: said.title for step, said in words.STEPS.items()}}
# The rank and the id of the row that a page follows. A page's number would skip rows whenever
# those of an earlier page leave the queue.
_BOOKMARK = re.compile(r"\A([0-9]{1,4})-([0-9]{1,18})\Z")

Cases = models.QuerySet[Case, Any]


class Filters(forms.Form):
    q = forms.CharField(label="Search", required=False, max_length=MAX_REF_BYTES)
    state = forms.ChoiceField(choices=_STATES, required=False)
    next_step = forms.ChoiceField(choices=_STEPS, required=False)
    cause = forms.CharField(required=False, strip=False, widget=forms.Select)
    part = forms.BooleanField(required=False)
    after = forms.RegexField(_BOOKMARK, label="Page", required=False)


@attrs.frozen(kw_only=True)
class Query:
    """The values of a valid `Filters`."""

    q: str = ""
    state: str = ""
    next_step: str = ""
    cause: str = ""
    part: bool = False  # Look for `q` inside refs, even though something matches it exactly.
    after: str = ""

    @property
    def is_filtered(self) -> bool:
        return bool(self.state or self.next_step or self.cause)

    @property
    def only_open(self) -> bool:
        # Whoever searches wants the deposit, whatever became of it.
        by_default = not self.state and not self.q
        return by_default or self.state in ("WAITING", "HELD") or bool(self.next_step)


@attrs.frozen(kw_only=True)
class Page:
    rows: list[Row] = attrs.Factory(list)
    total: int = 0  # On all pages. It stops one past MOST_COUNTED.
    is_first: bool = True
    following: str | None = None  # The `after` of the next page.
    is_exact: bool = False  # Whether a search had exact matches, and shows only those.


def find_page(gate: Gate, query: Query) -> Page:
    everything = Case.objects.using(alias_of(gate))
    cases = _ordered(_filtered(everything, query), gate, query)
    if not query.q:
        return _page(everything, cases, query)
    if not query.part:
        page = _page(everything, cases.filter(_exactly(query.q)), query)
        if page.rows:
            return attrs.evolve(page, is_exact=True)
    # No index helps here, which is why it comes second.
    return _page(everything, cases.filter(deposit_ref__icontains=query.q), query)


def _exactly(text: str) -> models.Q:
    return (
        models.Q(deposit_ref=text)
        | found_by(tx_hash=text)
        | found_by(customer_ref=text)
        | found_by(from_address=text)
    )


def _filtered(cases: Cases, query: Query) -> Cases:
    if query.only_open:
        cases = cases.filter(IS_OPEN)
    if query.state == "HELD":
        cases = cases.exclude(next_step="ROUTE")  # The same, and the desk's index can answer it.
    elif query.state in words.STATES:
        cases = cases.filter(state=query.state)
    if query.next_step:
        cases = cases.filter(next_step=query.next_step)
    if query.cause:
        cases = cases.filter(cause=query.cause)
    return cases


def _ordered(cases: Cases, gate: Gate, query: Query) -> Cases:
    """Put open cases in the order of `gate.holds()`, and any others newest first."""
    if not query.only_open:
        return cases.annotate(rank=models.Value(0)).order_by("-id")
    *reviews, _ = ranks(gate.risk_levels, None, None)
    each_rank = (models.When(matching(each), then=n) for n, each in enumerate(reviews))
    rank = models.Case(*each_rank, default=len(reviews))
    return cases.annotate(rank=rank).order_by("rank", "received_at", "id")


def _page(everything: Cases, cases: Cases, query: Query) -> Page:
    # Finding the ids needs only an index. Then just one page of rows is read.
    keys = cases.values_list("rank", "id")
    later = list(keys.filter(_following(everything, query))[: PAGE + 1]) if query.after else []
    found = later or list(keys[: PAGE + 1])  # If all the later rows have gone, start again.
    total = len(found)
    if later or total > PAGE:
        total = cases.order_by().values("id")[: MOST_COUNTED + 1].count()
    shown = found[:PAGE]
    rows = {row.id: row for row in rows_of(everything.filter(id__in=[id for _, id in shown]))}
    return Page(
        rows=[rows[id] for _, id in shown],
        total=total,
        is_first=not later or total == len(shown),
        following="{}-{}".format(*shown[-1]) if len(found) > PAGE else None,
    )


def _following(everything: Cases, query: Query) -> models.Q:
    rank, id = map(int, query.after.split("-"))
    if not query.only_open:
        return models.Q(id__lt=id)
    received_at = models.Subquery(everything.filter(id=id).values("received_at")[:1])
    return (
        models.Q(rank__gt=rank)
        | models.Q(rank=rank, received_at__gt=received_at)
        | models.Q(rank=rank, received_at=received_at, id__gt=id)
    )
