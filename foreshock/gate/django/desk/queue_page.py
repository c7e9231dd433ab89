"""The queue's page: what is waiting, and one page of the cases that a reviewer asked for."""

from collections import Counter
from typing import Any

import attrs
from django.http import HttpRequest

from ... import Backlog, Gate
from ..conf import alias_of
from ..queries import now_of
from . import forms, search, text, words
from .case_view import CaseView
from .drafts import Draft

LATE = 300  # Seconds. A hold that is more overdue than this shows that the sweeper is in trouble.


@attrs.frozen
class Tile:
    next_step: str
    words: words.Words
    count: int
    oldest: float


@attrs.frozen
class BulkRescreen:
    """The reviews that share the chosen cause."""

    cause: str
    words: words.Words
    count: int


def context(gate: Gate, request: HttpRequest, draft: Draft) -> dict[str, Any]:
    now = now_of(alias_of(gate))
    backlog = gate.summary()
    filters = search.Filters(request.GET, label_suffix="")
    filters.fields["cause"].widget.choices = _causes(backlog, request.GET.get("cause", ""))
    query = search.Query()
    page = search.Page()
    if filters.is_valid():
        query = search.Query(**filters.cleaned_data)
        page = search.find_page(gate, query)
    views = [CaseView(row, now, gate.risk_levels) for row in page.rows]

    tickable = {view.row.id for view in views if view.can_be_requeued}
    can_requeue = bool(tickable) and forms.may(request, "requeue")
    bulk_rescreen = (
        _bulk_rescreen(query, views, backlog) if forms.may(request, "rescreen") else None
    )
    has_form = can_requeue if draft.action == "requeue" else bulk_rescreen is not None
    overdue = max((row.overdue for row in backlog), default=0)
    return {
        "tiles": _tiles(backlog),
        "overdue": overdue if overdue > LATE else None,
        "filters": filters,
        "query": query,
        "page": page,
        "total": _total(query, page, backlog),
        "views": views,
        "approvals": gate.approvals,
        "can_requeue": can_requeue,
        "bulk_rescreen": bulk_rescreen,
        "bulk_skips": words.BULK_SKIPS,
        "stamp": forms.Stamp(forms.operator_of(request), now).signed(),
        "draft": draft,
        "draft_has_form": has_form,
        "ticks_gone": len(set(draft.ticked) - tickable),
    }


def _total(query: search.Query, page: search.Page, backlog: list[Backlog]) -> str:
    if page.total <= search.MOST_COUNTED:
        return text.counted(page.total, "deposit")
    if query.q or query.state not in ("", "WAITING"):
        return f"more than {text.counted(search.MOST_COUNTED, 'deposit')}"
    # The tiles have counted these already.
    rows = (row for row in backlog if query.next_step in ("", row.next_step))
    return text.counted(sum(row.count for row in rows if query.cause in ("", row.cause)), "deposit")


def _bulk_rescreen(
    query: search.Query, views: list[CaseView], backlog: list[Backlog]
) -> BulkRescreen | None:
    # It reaches every hold with the cause, so it isn't offered under a search's few results.
    if not query.cause or query.q or not query.only_open:
        return None
    if not any(view.can_be_rescreened_in_bulk for view in views):
        return None
    count = sum(row.count for row in backlog if row.cause == query.cause)
    return BulkRescreen(query.cause, words.cause(query.cause), count)


def _tiles(backlog: list[Backlog]) -> list[Tile]:
    tiles = []
    for step, said in words.STEPS.items():
        rows = [row for row in backlog if row.next_step == step]
        if rows or step != "ROUTE":  # It is rare, and would only puzzle.
            oldest = max((row.oldest for row in rows), default=0)
            tiles.append(Tile(step, said, sum(row.count for row in rows), oldest))
    return tiles


def _causes(backlog: list[Backlog], chosen: str) -> list[tuple[str, Any]]:
    waiting = Counter[str]()
    for row in backlog:
        waiting[row.cause] += row.count
    others = {*words.KNOWN_CAUSES, chosen} - {*waiting, ""}
    title = {code: text.visible(words.cause(code).title) for code in (*waiting, *others)}
    return [
        ("", "Any"),
        ("Waiting now", [(code, f"{title[code]} ({n:,})") for code, n in waiting.items()]),
        ("None waiting", [(code, title[code]) for code in sorted(others, key=title.__getitem__)]),
    ]
