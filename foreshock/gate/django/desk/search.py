"""Which cases the queue shows: its filters, its search and its pages."""

import re
from typing import Any, Literal

import attrs
from django import forms
from django.db import models

from ... import Gate
from ..._arguments import MAX_REF_BYTES
from ..._db.queries import queue_parts
from ..._row import Row
from ..conf import alias_of
from ..models import IS_OPEN, Case
from ..queries import found_by, matching, rows_of
from . import risks, words
from .forms import TOO_LONG

PAGE = 50
MOST_COUNTED = 1000  # Counting further would read the whole table.

_STATES = {
    "WAITING": "Waiting",
    **{state: said.title for state, said in words.STATES.items()},
    "ANY": "Any",
}
_STEPS = {"": "Any", **{step: said.title for step, said in words.STEPS.items()}}
# The rank and the id of the row that a page follows or precedes. A page's number would skip rows
# whenever those of an earlier page leave the queue.
_BOOKMARK = re.compile(r"\A([0-9]{1,4})-([0-9]{1,18})\Z")

Cases = models.QuerySet[Case, Any]


class Filters(forms.Form):
    q = forms.CharField(
        label="Search",
        required=False,
        max_length=MAX_REF_BYTES,
        error_messages={"max_length": TOO_LONG},
    )
    state = forms.ChoiceField(choices=_STATES, required=False)
    next_step = forms.ChoiceField(choices=_STEPS, required=False)
    cause = forms.CharField(required=False, strip=False, widget=forms.Select)
    risk = forms.CharField(required=False, strip=False, widget=forms.Select)
    part = forms.BooleanField(required=False)
    after = forms.RegexField(_BOOKMARK, label="Page", required=False)
    before = forms.RegexField(_BOOKMARK, label="Page", required=False)


@attrs.frozen(kw_only=True)
class Query:
    """The values of a valid `Filters`."""

    q: str = ""
    state: str = "WAITING"
    next_step: str = ""
    cause: str = ""
    risk: str = ""
    part: bool = False  # Look for `q` inside refs, even though something matches it exactly.
    after: str = ""
    before: str = ""

    @property
    def is_filtered(self) -> bool:
        return bool(self.state != "ANY" or self.next_step or self.cause or self.risk)

    @property
    def is_in_the_backlog(self) -> bool:
        """Whether `Gate.summary()` has counted just these cases."""
        return not self.q and not self.risk and self.state == "WAITING"

    @property
    def only_open(self) -> bool:
        return self.state in ("WAITING", "HELD") or bool(self.next_step)


@attrs.frozen(kw_only=True)
class Page:
    rows: list[Row] = attrs.Factory(list)
    # The rows on all pages, counted up to one past MOST_COUNTED. For a query that is in the
    # backlog, it covers only the pages so far.
    total: int = 0
    preceding: int = 0  # How many rows the earlier pages have.
    previous: str | None = None  # The `before` of the previous page.
    following: str | None = None  # The `after` of the next page.
    is_exact: bool = False  # Whether a search had exact matches, and shows only those.
    hidden: int | None = None  # The exact matches that filters hide, if they could be counted.


def find_page(gate: Gate, query: Query) -> Page:
    everything = Case.objects.using(alias_of(gate))
    cases = _ordered(_filtered(everything, query), gate, query)
    if not query.q:
        return _page(everything, cases, query)
    if not query.part:
        page = _page(everything, cases.filter(_exactly(query.q)), query)
        # Count the exact matches that a filter hides, too. Otherwise the search would go on to
        # parts of refs, and show dep_771 to someone who looks for dep_77.
        matches = _count(everything.filter(_exactly(query.q))) if query.is_filtered else page.total
        if matches:
            hidden = max(matches - page.total, 0) if matches <= MOST_COUNTED else None
            return attrs.evolve(page, is_exact=True, hidden=hidden)
    # This reads the whole table, so it is tried only after the exact search.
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
        cases = cases.exclude(next_step="ROUTE")  # Equal to state=HELD here, and it is indexed.
    elif query.state in words.STATES:
        cases = cases.filter(state=query.state)
    if query.next_step:
        cases = cases.filter(next_step=query.next_step)
    if query.cause:
        cases = cases.filter(cause=query.cause)
    if query.risk:
        cases = cases.filter(risks.having(query.risk))
    return cases


def _ordered(cases: Cases, gate: Gate, query: Query) -> Cases:
    """Put open cases in the order of `gate.holds()`, and any others newest first."""
    if not query.only_open:
        return cases.annotate(rank=models.Value(0)).order_by("-id")
    *reviews, _ = queue_parts(gate.risk_levels, None, None)
    each_rank = (models.When(matching(each), then=n) for n, each in enumerate(reviews))
    rank = models.Case(*each_rank, default=len(reviews))
    return cases.annotate(rank=rank).order_by("rank", "received_at", "id")


def _page(everything: Cases, cases: Cases, query: Query) -> Page:
    # Finding the ids needs only an index. Then just one page of rows is read.
    keys = cases.values_list("rank", "id")
    found: list[tuple[int, int]] = []
    if query.after:
        found = list(keys.filter(_beside(everything, query, query.after, "gt"))[: PAGE + 1])
    elif query.before:
        earlier = keys.filter(_beside(everything, query, query.before, "lt")).reverse()
        if start := list(earlier[PAGE : PAGE + 1]):  # The row that the previous page follows.
            return _page(everything, cases, attrs.evolve(query, after=_bookmark(start[0])))
    preceding = 0
    if found:
        preceding = cases.filter(_beside(everything, query, _bookmark(found[0]), "lt")).count()
    else:  # This is the first page, or all the rows of a later one have gone.
        found = list(keys[: PAGE + 1])

    shown = found[:PAGE]
    has_next = len(found) > PAGE
    total = preceding + len(found)
    if has_next and not query.is_in_the_backlog:
        total = max(total, _count(cases))
    rows = {row.id: row for row in rows_of(everything.filter(id__in=[id for _, id in shown]))}
    return Page(
        rows=[rows[id] for _, id in shown],
        total=total,
        preceding=preceding,
        previous=_bookmark(shown[0]) if preceding else None,
        following=_bookmark(shown[-1]) if has_next else None,
    )


def _count(cases: Cases) -> int:
    return cases.order_by().values("id")[: MOST_COUNTED + 1].count()


def _bookmark(key: tuple[int, int]) -> str:
    return "{}-{}".format(*key)


def _beside(everything: Cases, query: Query, bookmark: str, side: Literal["lt", "gt"]) -> models.Q:
    """Return the condition that a row comes before (`lt`) or after (`gt`) a bookmark."""
    rank, id = map(int, bookmark.split("-"))
    if not query.only_open:
        return models.Q(id__lt=id) if side == "gt" else models.Q(id__gt=id)  # Newest first.
    received_at = models.Subquery(everything.filter(id=id).values("received_at")[:1])
    return (
        models.Q(**{f"rank__{side}": rank})
        | models.Q(rank=rank, **{f"received_at__{side}": received_at})
        | models.Q(rank=rank, received_at=received_at, **{f"id__{side}": id})
    )
