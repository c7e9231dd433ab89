"""The queue's page: what is waiting, and one page of the cases that a reviewer asked for."""

from typing import Any

import attrs
from django import forms
from django.db import models
from django.http import QueryDict

from ...._redact import printable
from ... import Gate
from ..._case import Backlog
from ..._checks import MAX_REF_BYTES
from ..._reports import ranks
from ..conf import alias_of
from ..models import IS_OPEN, Case
from ..queries import matching, now_of, rows_of
from . import words
from .shown import Shown

PAGE = 50
LATE = 300  # Seconds. A hold that is more overdue than this shows that the sweeper is in trouble.

_WAITING, _ANY = "WAITING", "ANY"
_STATES = {_WAITING: "Waiting", **{k: v.title for k, v in words.STATES.items()}, _ANY: "Any"}
_STEPS = {"": "Any", **{step: said.title for step, said in words.STEPS.items()}}


class Filters(forms.Form):
    q = forms.CharField(label="Search", required=False, max_length=MAX_REF_BYTES)
    state = forms.ChoiceField(choices=_STATES, required=False)
    next_step = forms.ChoiceField(choices=_STEPS, required=False)
    cause = forms.CharField(required=False, strip=False, widget=forms.Select)
    page = forms.IntegerField(required=False, min_value=1, max_value=10**6)


@attrs.frozen
class Tile:
    next_step: str
    words: words.Words
    count: int
    oldest: float


def context(gate: Gate, query: QueryDict) -> dict[str, Any]:
    asked = query.copy()
    # Whoever looks for a ref wants it, whatever became of it.
    asked["state"] = asked.get("state") or (_ANY if asked.get("q", "").strip() else _WAITING)
    filters, backlog = Filters(asked, label_suffix=""), gate.summary()
    filters.fields["cause"].widget.choices = _causes(backlog, asked.get("cause", ""))
    cases: list[Shown] = []
    page, has_next = 1, False
    if filters.is_valid():
        page = filters.cleaned_data["page"] or 1
        cases, has_next = _find(gate, filters.cleaned_data, (page - 1) * PAGE)
    overdue = max((row.overdue for row in backlog), default=0)
    return {
        "filters": filters,
        "is_filtered": asked["state"] != _WAITING
        or any(map(asked.get, ("q", "next_step", "cause"))),
        "is_ranked": _is_open(asked),
        "tiles": _tiles(backlog),
        "overdue": overdue if overdue > LATE else None,
        "cases": cases,
        "any_requeueable": any(case.can_be_requeued for case in cases),
        "page": page,
        "has_next": has_next,
        "approvals": gate.approvals,
    }


def _is_open(asked: Any) -> bool:
    return asked["state"] in (_WAITING, "HELD") or bool(asked.get("next_step"))


def _find(gate: Gate, asked: dict[str, Any], skip: int) -> tuple[list[Shown], bool]:
    """Return a page of cases, and whether another follows."""
    cases = everything = Case.objects.using(alias_of(gate))
    if asked["state"] == "HELD":
        cases = cases.exclude(next_step="ROUTE")  # The same, and the desk's index can answer it.
    elif asked["state"] in words.STATES:
        cases = cases.filter(state=asked["state"])
    cases = cases.filter(**{name: asked[name] for name in ("next_step", "cause") if asked[name]})
    if _is_open(asked):
        cases = cases.filter(IS_OPEN)
        *reviews, _ = ranks(gate.risk_levels, None, None)
        each_rank = (models.When(matching(each), then=n) for n, each in enumerate(reviews))
        rank = models.Case(*each_rank, default=len(reviews))
        cases = cases.order_by(rank, "received_at", "id")
    else:
        cases = cases.order_by("-id")
    exact = []
    if ref := asked["q"]:
        # The very ref comes first. A short one is also a part of many newer refs.
        exact = [] if skip else rows_of(cases.filter(deposit_ref=ref))
        cases = cases.filter(deposit_ref__icontains=ref).exclude(deposit_ref=ref)
    # Finding the ids needs only an index. Then just these few rows are read.
    ids = cases.values("id")[skip : skip + PAGE + 1]
    rows = rows_of(everything.filter(id__in=ids).order_by(*cases.query.order_by))
    now = now_of(alias_of(gate))
    return [Shown(row, now, gate.risk_levels) for row in exact + rows[:PAGE]], len(rows) > PAGE


def _tiles(backlog: list[Backlog]) -> list[Tile]:
    tiles = []
    for step, said in words.STEPS.items():
        rows = [row for row in backlog if row.next_step == step]
        if rows or step != "ROUTE":  # It is rare, and would only puzzle.
            oldest = max((row.oldest for row in rows), default=0)
            tiles.append(Tile(step, said, sum(row.count for row in rows), oldest))
    return tiles


def _causes(backlog: list[Backlog], chosen: str) -> list[tuple[str, Any]]:
    waiting: dict[str, int] = {}
    for row in backlog:
        waiting[row.cause] = waiting.get(row.cause, 0) + row.count
    others = {*words.KNOWN_CAUSES, chosen} - {*waiting, ""}
    title = {code: printable(words.cause(code).title) for code in (*waiting, *others)}
    return [
        ("", "Any"),
        ("Waiting now", [(code, f"{title[code]} ({n:,})") for code, n in waiting.items()]),
        ("None waiting", [(code, title[code]) for code in sorted(others, key=title.__getitem__)]),
    ]
