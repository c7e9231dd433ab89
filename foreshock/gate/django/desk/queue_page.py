"""The queue's page: what is waiting, and one page of the cases that a reviewer asked for."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import attrs
from django.http import HttpRequest
from django.utils.text import capfirst

from ... import Backlog, Event, Gate, GateCause
from ..._case import event_of
from ..._row import Answer, EventRow, Row, State
from .. import models
from ..conf import alias_of
from ..queries import now_of
from . import bulk, forms, risks, search, text, words
from .case_view import CaseView
from .drafts import Draft, Form

LATE = 300  # Seconds. A hold that is more overdue than this shows that the sweeper is in trouble.


@attrs.frozen
class Tile:
    next_step: str
    words: words.Words
    count: int
    oldest: float


def context(gate: Gate, request: HttpRequest, draft: Draft) -> dict[str, Any]:
    now = now_of(alias_of(gate))
    backlog = gate.summary()
    levels = risks.of_reviews(gate)
    filters = _filters(request, backlog, levels)
    query = search.Query()
    page = search.Page()
    if filters.is_valid():
        query = search.Query(**filters.cleaned_data)
        page = search.find_page(gate, query)
    events = _events_that_explain(gate, page.rows)
    views = [CaseView(row, now, gate.risk_levels, events[row.deposit_ref]) for row in page.rows]

    stamp = functools.partial(forms.Stamp, operator=forms.operator_of(request), shown_at=now)
    offered = {}
    tickable = {view.row.id: view.row for view in views if view.can_be_requeued}
    unticked = _ticks_to_drop(draft, tickable)
    if tickable and forms.may(request, "requeue"):
        versions = {id: row.version for id, row in tickable.items()}
        new = stamp(action="requeue", versions=versions)
        offered["requeue"] = _form(draft, new, tickable, unticked)
    rescreen = _bulk_rescreen(gate, request, query, views, draft)
    if rescreen and rescreen.taken:
        new = stamp(action="rescreen", versions=rescreen.versions, cause=query.cause)
        offered["rescreen"] = _form(draft, new, rescreen.taken)
    overdue = max((row.overdue for row in backlog), default=0)
    return {
        "tiles": _tiles(backlog),
        "levels": levels if any(level.holds for level in levels) else [],
        "overdue": overdue if overdue > LATE else None,
        "filters": filters,
        "query": query,
        "page": page,
        "position": _position(query, page, backlog),
        "rows": [(view, rescreen.mark(view.row) if rescreen else "") for view in views],
        "approvals": gate.approvals,
        "forms": offered,
        "rescreen": rescreen,
        "approvers": bulk.approvers(gate, rescreen) if rescreen else [],
        "rescreen_levels": bulk.levels(gate, rescreen) if rescreen else [],
        "ticked": set(draft.ticked) - set(unticked),
        "unplaced": draft.outside(offered),
        "ticks_gone": len(set(draft.ticked) - set(tickable)),
    }


def _ticks_to_drop(draft: Draft, rows: dict[int, Row]) -> list[int]:
    """List the ticked holds that may have gained a note, which could say not to requeue them."""
    kept = draft.kept_stamp("requeue")
    seen = kept.versions if kept else {}
    ticked = [rows[id] for id in draft.ticked if id in rows]
    return [row.id for row in ticked if row.is_flagged and seen.get(row.id) != row.version]


def _form(
    draft: Draft, stamp: forms.Stamp, rows: dict[int, Row], unticked: Sequence[int] = ()
) -> Form:
    def changes_since(kept: forms.Stamp) -> str:
        changed = [id for id, version in stamp.versions.items() if kept.versions[id] != version]
        groups = {
            "{} changed": [id for id in changed if id not in unticked],
            "The tick is removed from {}, where there is a note to read first": unticked,
        }
        return ". ".join(
            sentence.format(words.listed([rows[id].deposit_ref for id in ids]))
            for sentence, ids in groups.items()
            if ids
        )

    return draft.form(stamp, changes_since)


def _filters(
    request: HttpRequest, backlog: list[Backlog], levels: list[risks.Level]
) -> search.Filters:
    given = request.GET.copy()
    if not given.get("state"):  # Whoever searches wants the deposit, whatever became of it.
        given["state"] = "ANY" if given.get("q", "").strip() else "WAITING"
    filters = search.Filters(given, label_suffix="")
    filters.fields["cause"].widget.choices = _causes(backlog, given.get("cause", ""))
    names = dict.fromkeys(["", *(level.name for level in levels), given.get("risk", "")])
    filters.fields["risk"].widget.choices = [
        (name, capfirst(text.visible(name)) or "Any") for name in names
    ]
    return filters


def _events_that_explain(gate: Gate, rows: list[Row]) -> dict[str, list[Event]]:
    """Read the events of the rows that have a note, an ending by people or an unclear cause."""
    refs = [
        row.deposit_ref
        for row in rows
        if row.is_flagged
        or (row.is_taken_over and row.state is not State.HELD)
        or row.cause == GateCause.DUPLICATE_TRANSFER
        or _has_an_unclear_cause(row)
    ]
    events = models.Event.objects.using(alias_of(gate)).filter(deposit_ref__in=refs)
    # An outage leaves many decisions, and none of those has a reason code.
    with_codes = events.exclude(record__contains='"reason_codes": []').values()
    found = defaultdict(list)
    for values in sorted(with_codes, key=lambda values: values["id"]):
        found[values["deposit_ref"]].append(event_of(EventRow(**values)))
    return found


def _has_an_unclear_cause(row: Row) -> bool:
    """Say whether its cause was cut short, or is a word that the service and the gate both use."""
    if not row.cause or not (row.review_key or row.answer is Answer.REJECT):
        return False
    return words.is_ours(row.cause) or len(row.cause) >= words.LONGEST_CAUSE


def _position(query: search.Query, page: search.Page, backlog: list[Backlog]) -> str:
    last = page.preceding + len(page.rows)
    if page.following is None:
        total = text.counted(last, "deposit")
    elif query.is_in_the_backlog:
        rows = (row for row in backlog if query.next_step in ("", row.next_step))
        count = sum(row.count for row in rows if query.cause in ("", row.cause))
        total = text.counted(max(count, page.total), "deposit")
    elif page.total <= search.MOST_COUNTED:
        total = text.counted(page.total, "deposit")
    else:
        total = f"more than {text.counted(page.total - 1, 'deposit')}"
    is_only_page = not page.preceding and page.following is None
    return total if is_only_page else f"{page.preceding + 1:,} to {last:,} of {total}"


def _bulk_rescreen(
    gate: Gate, request: HttpRequest, query: search.Query, views: list[CaseView], draft: Draft
) -> bulk.BulkRescreen | None:
    # The form applies to all holds of the cause. It isn't offered in a search, which lists fewer.
    if not query.cause or query.q or not query.only_open or not forms.may(request, "rescreen"):
        return None
    if not any(view.can_be_rescreened_in_bulk for view in views):
        return None
    kept = draft.kept_stamp("rescreen")
    return bulk.choose(gate, query, forms.operator_of(request), kept.versions if kept else None)


def _tiles(backlog: list[Backlog]) -> list[Tile]:
    tiles = []
    for step, said in words.STEPS.items():
        rows = [row for row in backlog if row.next_step == step]
        if rows or step != "ROUTE":  # ROUTE is rare, so its tile is hidden while empty.
            oldest = max((row.oldest for row in rows), default=0)
            tiles.append(Tile(step, said, sum(row.count for row in rows), oldest))
    return tiles


def _causes(backlog: list[Backlog], chosen: str) -> list[tuple[str, Any]]:
    waiting = Counter[str]()
    meanings: dict[str, set[str]] = defaultdict(set)  # The service may use a word of ours.
    for row in backlog:
        waiting[row.cause] += row.count
        explain = words.cause_of_reviews if row.next_step == "REVIEW" else words.cause
        meanings[row.cause].add(explain(row.cause).title)
    others = {*words.KNOWN_CAUSES, chosen} - {*waiting, ""}
    meanings |= {code: {words.cause(code).title} for code in others}
    title = {code: text.visible(" or ".join(sorted(each))) for code, each in meanings.items()}
    return [
        ("", "Any"),
        ("Waiting now", [(code, f"{title[code]} ({n:,})") for code, n in waiting.items()]),
        ("None waiting", [(code, title[code]) for code in sorted(others, key=title.__getitem__)]),
    ]
