"""What is true of each ref, and the first four invariants. Nothing here knows the rules.

1. A real transfer is booked at most once, unless two people vouched for a twin that is only
   perhaps the same.
2. Each credit rests on a recent CREDIT or release, and follows no REJECT for that transfer that
   the gate read or could have read.
3. One person never turns a stop into a credit, buys a fresh screening, or books money in doubt.
4. No delivery is dropped silently. A transfer that came under several refs is in the books or has
   an open case, unless two people closed the last one.

The fifth is about paths, so `explore.py` has it.

The second has two exceptions, which the docs state as limits. `past_an_unreadable_round` and
`as_the_gate_may_date_it` make them.
"""

import enum
from typing import NamedTuple

from .answers import COMPLETE_REVIEWS, CREDIT, DEGRADED, REJECT, REVIEW, REVIEWS, SERVICE_POOL

NOTHING = frozenset()


class Violation(Exception):
    pass


class Rejection(enum.Enum):
    UNREAD = "the service has stored a REJECT, which the gate could read"
    PASSED = "nobody has read it, and two people rescreened after a long time of trying"
    KNOWN = "the gate has read it, or the case is rejected"


class Failing(enum.Enum):
    LATELY = "a request of this round has failed"
    LONG_AGO = "months have passed since, in which nobody asked"
    STILL = "the gate has asked again after those months"


class Reopened(enum.IntEnum):
    """How often the gate has asked in a round that it lately opened for an undated answer."""

    UNASKED = 1
    ASKED_ONCE = 2
    ASKED_AGAIN = 3


class Answer(NamedTuple):
    """What the service said, or has stored under a key."""

    says: str
    replayed: bool = False
    old: bool = False  # It was screened longer ago than `max_verdict_age`.
    running: bool = False  # The service is still at work on it, and a repeat gets a 409.
    retried: bool = False  # The client's first attempt failed, and this answers its second.


class Truth(NamedTuple):
    stored: Answer | None = None  # Under the key of the gate's current round.
    entry: str | None = None  # In the books: "by hand", or "booked" by a ledger.
    refused: Rejection | None = None
    in_doubt: bool = False  # The money may not exist, and two people haven't said that it does.
    stops: frozenset = NOTHING  # Each review or other stop that two people haven't passed.
    released: str | None = None  # The review that two people released.
    review_is_recent: bool = False
    approved: tuple | None = None  # The action and pool that one person has approved.
    noted: bool = False  # Someone added a note, or withdrew an approval.
    hurried: bool = False  # After its last answer, the gate asked afresh without a wait.
    pool: str | None = None  # The service's pool, until two people name another.
    failing: Failing | None = None
    round_was_passed: bool = False  # Two people stopped waiting for this round to be read.
    reopened: Reopened | None = None


def stopped(truth, stop):
    return truth._replace(
        stops=truth.stops | {stop}, released=None, review_is_recent=False, approved=None
    )


def doubted(truth):
    return truth._replace(in_doubt=True, released=None, approved=None)


def with_unread_reject(truth):
    if truth.refused is Rejection.KNOWN:
        return truth
    return truth._replace(refused=Rejection.PASSED if truth.round_was_passed else Rejection.UNREAD)


def after_reading(truth, answer, passed=NOTHING):
    """`passed` has the reviews that two people have passed since this request was sent."""
    if answer.says == REJECT:
        return truth._replace(refused=Rejection.KNOWN)
    if answer.says not in REVIEWS:
        return truth
    if answer.says == truth.released or truth.stops == {answer.says}:
        return truth._replace(review_is_recent=truth.review_is_recent or not answer.old)
    if answer.says in passed:
        return truth
    return stopped(truth, answer.says)._replace(review_is_recent=not answer.old)


def after_reading_with_no_sender(truth, answer):
    """People may release such a CREDIT, so it matters whether it is recent."""
    if answer.says == CREDIT and not answer.old and not truth.stops:
        return truth._replace(review_is_recent=True)
    return truth


def after_sending(truth):
    return truth._replace(
        failing=Failing.STILL if truth.failing is Failing.LONG_AGO else truth.failing,
        reopened=truth.reopened and Reopened(min(truth.reopened + 1, Reopened.ASKED_AGAIN)),
    )


def after_months(truth):
    return truth._replace(
        review_is_recent=False,
        failing=Failing.LONG_AGO if truth.failing is Failing.LATELY else truth.failing,
        reopened=None,
    )


def after_a_twin_changed(truth):
    """People vouched for this case and its twins as they stood, so what they approved is void."""
    return doubted(truth) if truth.released else truth._replace(approved=None)


def past_an_unreadable_round(truth):
    """The first limit: two people who rescreen in a long outage can pass an unread REJECT."""
    if truth.failing is not Failing.STILL:
        return truth
    truth = truth._replace(round_was_passed=True)
    return with_unread_reject(truth) if truth.refused is Rejection.UNREAD else truth


def as_the_gate_may_date_it(truth, answer):
    """The second limit: after a request of the gate's own, a stranger's answer looks recent."""
    if truth.reopened is Reopened.ASKED_AGAIN or (truth.reopened and answer.retried):
        return answer._replace(old=False)
    return answer


def after_two_people(truth, action):
    truth = truth._replace(hurried=False)
    if action == "rescreen":
        # It is also how a release that waits gets past a stored fault, so that release stands.
        return truth._replace(in_doubt=False, stops=NOTHING, review_is_recent=False)
    if action == "reject":
        return truth._replace(in_doubt=False, pool=None)
    if action == "release" and len(truth.stops) == 1 and truth.stops <= COMPLETE_REVIEWS:
        (review,) = truth.stops
        return truth._replace(stops=NOTHING, released=review)
    if action == "release" and not truth.stops:
        return truth._replace(released=CREDIT)  # It waited only for want of a sender.
    return truth


def after_rejection_by_the_service(truth):
    return truth._replace(pool=SERVICE_POOL)


def check_booking(truth, same_money):
    """`same_money` has the other refs of this transfer, but for those that people told apart."""
    if any(other.entry for other in (truth, *same_money)):
        raise Violation("1: a transfer is booked twice")
    if truth.in_doubt:
        raise Violation("3: money that is in doubt is booked, and two people didn't vouch for it")


def check_credit(truth, same_money, answer, has_sender):
    if any(other.refused not in (None, Rejection.PASSED) for other in (truth, *same_money)):
        raise Violation("2: a credit follows a REJECT")
    if not has_sender and not truth.released:
        raise Violation("3: a deposit with no sender is credited, and two people didn't release it")
    if truth.stops:
        raise Violation("3: a credit passes a stop that two people didn't lift")
    on_a_credit = answer and answer.says == CREDIT and not answer.old
    if not on_a_credit and not (truth.released and truth.review_is_recent):
        raise Violation("2: a credit rests on no recent CREDIT or release")


def check_routing(truth, pool):
    if truth.pool not in (None, pool):
        raise Violation("3: one person moves money out of the service's pool")


def check_last_closing(same_money):
    """One person has closed the last open case of a transfer. `same_money` has all its refs."""
    if len(same_money) > 1 and not any(each.entry for each in same_money):
        raise Violation("4: a transfer is in no book, and one person closed its last open case")


def check_bulk_approval(truth):
    if truth.in_doubt or truth.noted or truth.stops == {REVIEW}:
        raise Violation("3: a stop is lifted in bulk, so nobody has looked at it")


def check_new_round(truth, answer):
    """With no people, only an answer that is incomplete, or may be old, is asked for again."""
    lets_through = answer.says in (CREDIT, truth.released)
    if answer.says != DEGRADED and not (lets_through and (answer.replayed or answer.old)):
        raise Violation("3: the gate buys a fresh screening for no reason")
