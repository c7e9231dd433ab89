"""Fifty plausible mistakes in the gate's rules, each of which could lose or strand money."""

from typing import NamedTuple


class Plant(NamedTuple):
    name: str
    file: str  # In `foreshock/gate`.
    old: str  # It must occur exactly once.
    new: str


def _in(file, *plants):
    return [Plant(name, file, old, new) for name, old, new in plants]


_ACTIONS = _in(
    "_rules/actions.py",
    (
        "one person rescreens a stored fault",
        "Action.REQUEUE: ONE,\n        Action.RESCREEN: ALL,",
        "Action.REQUEUE: ONE,\n        Action.RESCREEN: ONE,",
    ),
    ("one person releases", "Action.RELEASE: ALL,", "Action.RELEASE: ONE,"),
    (
        "a stopped hold can be released",
        "HoldKind.STOPPED: {",
        "HoldKind.STOPPED: {Action.RELEASE: ALL, ",
    ),
    (
        "a stopped hold can be requeued",
        "HoldKind.STOPPED: {",
        "HoldKind.STOPPED: {Action.REQUEUE: ONE, ",
    ),
    (
        "one person rejects a case in doubt",
        "Action.REJECT: ALL, Action.VOID: ONE}",
        "Action.REJECT: ONE, Action.VOID: ONE}",
    ),
    (
        "a void is final",
        "HoldKind.VOID: {Action.RESCREEN: ALL, Action.REJECT: ALL}",
        "HoldKind.VOID: {}",
    ),
    (
        "one person overrides the service's pool",
        "people = ALL if row.service_named_pool else ONE",
        "people = ONE",
    ),
    (
        "an approval of one action counts for another",
        " if (was, pool) == (action, request.pool)]",
        "]",
    ),
    ("one person approves twice", " or _repeats(request.operator, names):", ":"),
    (
        "a release credits on any screening",
        "case Action.RELEASE if steps.is_recent(row, now, policy):",
        "case Action.RELEASE if row.review_key:",
    ),
    (
        "a release that waits is forgotten",
        "release=json.dumps(closing))",
        "release=None)",
    ),
    (
        "a void case's answer is never read",
        "steps.moved(row, steps.due_only_if_unread(new, now), ",
        "steps.moved(row, attrs.evolve(new, due_at=None), ",
    ),
    (
        "a requeue starts a new round",
        "steps.moved(row, _requeued(new, now), ",
        "steps.moved(row, steps.next_round(_requeued(new, now)), ",
    ),
    (
        "a withdrawn release goes on as a retry",
        'new = steps.set_aside(new, HoldKind.STOPPED, "WITHDRAWN", now)',
        "new = steps.undecided(new, now)",
    ),
    (
        "a case that got a REJECT is rescreened",
        "if action is Action.RESCREEN and row.answer is Answer.REJECT:",
        "if False:",
    ),
    (
        "an unread round is left",
        "if action is Action.RESCREEN and steps.is_unread(row):",
        "if False:",
    ),
    (
        "a twin's unread round doesn't stop a rescreen",
        "if action is Action.RESCREEN and steps.is_unread(twin.row):",
        "if False:",
    ),
    (
        "a duplicate is rejected while the same transfer stands",
        "if twin.is_same and action is not Action.VOID and not",
        "if twin.is_same and lets_through and not",
    ),
    (
        "a twin that is only perhaps the same blocks for good",
        "if twin.is_same and action is not Action.VOID and not",
        "if action is not Action.VOID and not",
    ),
    (
        "a conflict is rescreened in bulk",
        '"DUPLICATE_TRANSFER", "CONFLICT", ',
        '"DUPLICATE_TRANSFER", ',
    ),
)

_ANSWERS = _in(
    "_rules/answers.py",
    (
        "a claim doesn't mark its round as asked",
        "due_at=now + policy.lease, answer=answer",
        "due_at=now + policy.lease",
    ),
    (
        "any review confirms a release",
        "row.release is not None and _is_the_review_shown(row, decision)",
        "row.release is not None and decision.next_step is NextStep.REVIEW",
    ),
    (
        "a late result takes effect",
        "    if _is_late(row, claim):\n        return _late(row, claim, decision, now, policy)\n",
        "",
    ),
    (
        "an answer credits a case that waits for people",
        "if not steps.waits_for_service(row):",
        "if row.state is not State.HELD:",
    ),
    (
        "an undated CREDIT is credited",
        "if not is_recent:",
        "if new.screened_at and not is_recent:",
    ),
    (
        "a replay is dated",
        "if not _is_verdict(decision) or decision.replayed or ",
        "if not _is_verdict(decision) or ",
    ),
    (
        "an answer is dated when it comes",
        "_dated(new, claim, decision)\n    is_recent",
        "_dated(new, attrs.evolve(claim, at=now), decision)\n    is_recent",
    ),
    (
        "a REJECT that is only kept is forgotten",
        "answer=Answer.REJECT, service_named_pool=named)",
        "service_named_pool=named)",
    ),
    (
        "a first 409 counts as the answer",
        "return Answer.READ if row.answer is Answer.ONE_409 else Answer.ONE_409",
        "return Answer.READ",
    ),
    (
        "any alert counts as the answer",
        "is_stored = decision.replayed and not is_about_the_client(decision)",
        "is_stored = decision.next_step is NextStep.ALERT",
    ),
    (
        "a replayed fault is never the answer",
        "if _is_verdict(decision) or is_stored or ",
        "if _is_verdict(decision) or ",
    ),
    (
        "every review can be released",
        "kind = HoldKind.REVIEW if decision.releasable else HoldKind.STOPPED",
        "kind = HoldKind.REVIEW",
    ),
    (
        "a degraded answer is asked for in the same round",
        "attrs.evolve(steps.next_round(row), due_at=now + _usual_wait",
        "attrs.evolve(row, due_at=now + _usual_wait",
    ),
    (
        "a late review stops nothing",
        "if _is_a_new_review(row, claim, decision) and _can_be_stopped(row):",
        "if False:",
    ),
    (
        "a REJECT rejects a case in doubt",
        "return row.state is State.HELD and steps.stands(row)",
        "return row.state is State.HELD",
    ),
    (
        "reviews are compared without their codes",
        "[risk_level, sorted(set(codes)), releasable]",
        "[risk_level, releasable]",
    ),
)

_BOOKINGS = _in(
    "_rules/bookings.py",
    (
        "a twin's entry isn't looked for",
        "return [row, *(twin.row for twin in twins if not steps.stands(twin.row))]",
        "return [row]",
    ),
    (
        "a credit passes a twin's late REJECT",
        "(is_final or twin.row.answer is Answer.REJECT)",
        "is_final",
    ),
    (
        "a failed callback leaves the case closed",
        "new = attrs.evolve(booking.unbooked, next_step=_open_step(booking))",
        "new = steps.finished(booking.unbooked, State.CREDITED)",
    ),
)

_DELIVERIES = _in(
    "_rules/deliveries.py",
    (
        "only the same transfer makes a duplicate",
        "    if twins:\n        return steps.moved(row, *",
        "    if any(twin.is_same for twin in twins):\n        return steps.moved(row, *",
    ),
    (
        "a void twin makes no duplicate",
        "    if twins:\n        return steps.moved(row, *",
        "    if any(steps.stands(t.row) for t in twins):\n        return steps.moved(row, *",
    ),
    (
        "a conflict is recorded, and the hold goes on",
        'new = steps.set_aside(new, HoldKind.IN_DOUBT, "CONFLICT", now)',
        "pass",
    ),
    (
        "any twin swallows the delivery of a void ref",
        "not any(steps.stands(twin.row) for twin in twins)",
        "not twins",
    ),
    (
        "an adopted hold's round counts as unasked",
        "else Answer.UNREAD",
        "else Answer.UNASKED",
    ),
)

_STEPS = _in(
    "_rules/steps.py",
    ("a date in the future is recent", "0 <= now - row.screened_at", "now - row.screened_at"),
    (
        "a new round keeps the old round's date",
        "answer=Answer.UNASKED, screened_at=None, ",
        "answer=Answer.UNASKED, ",
    ),
    (
        "a release outlives a stop",
        "if new.release is not None and not waits_for_service(new):",
        "if False:",
    ),
    (
        "approvals outlive a change",
        'attrs.evolve(new, approvals="[]", version=old.version + 1)',
        "attrs.evolve(new, version=old.version + 1)",
    ),
)

_TRANSFERS = _in(
    "_transfers.py",
    (
        "another label makes another transfer",
        "    if payments_agree and same_index:",
        "    if not labels_agree:\n        return Likeness.DISTINCT\n"
        "    if payments_agree and same_index:",
    ),
    (
        "another index makes another transfer",
        "    if payments_agree:\n",
        "    if payments_agree and indexes_given < 2:\n",
    ),
)

PLANTS = [*_ACTIONS, *_ANSWERS, *_BOOKINGS, *_DELIVERIES, *_STEPS, *_TRANSFERS]
