"""The worlds to search. One with everything would be too large, so each mixes a few troubles."""

from typing import NamedTuple

import attrs

from foreshock import Deposit

from .answers import (
    BAD_KEY,
    BAD_REQUEST,
    CREDIT,
    DEGRADED,
    FORBIDDEN,
    GATEWAY_TIMEOUT,
    GRAVER,
    HALF_SCREENED,
    KEY_IN_USE,
    NO_VERDICT,
    OTHER_CODE,
    RATE_LIMITED,
    REJECT,
    REVIEW,
    SERVER_ERROR,
)
from .world import Event

USUAL_ACTIONS = (
    ("requeue", None),
    ("rescreen", None),
    ("release", None),
    ("reject", "ops"),
    ("void", None),
)


class Ref(NamedTuple):
    deposit: Deposit
    transfer: int  # The real transfer that it reports.


@attrs.frozen
class Scenario:
    """`same` and `perhaps` are the pairs of refs that look like one transfer, or might be."""

    refs: tuple
    answers: tuple
    events: frozenset
    refusals: tuple = ()
    endless_fault: str | None = None  # What every request about the first ref gets.
    actions: tuple = USUAL_ACTIONS
    routes: bool = True
    same: frozenset = frozenset()
    perhaps: frozenset = frozenset()

    def twins(self, ref):
        return [other for pair in self.same | self.perhaps if ref in pair for other in pair - {ref}]

    def aliases(self, ref):
        transfer = self.refs[ref].transfer
        return [n for n, other in enumerate(self.refs) if n != ref and other.transfer == transfer]


def _ref(name, transfer=1, **fields):
    usual = {
        "network": "ethereum",
        "asset": "USDC",
        "amount": "250",
        "from_address": "0xfeedc0de",
        "to_address": "0xc0ffee",
        "tx_hash": "ab" * 32,
        "transfer_index": 0,
    }
    return Ref(Deposit(name, **usual | fields), transfer)


def _pairs(*pairs):
    return frozenset(map(frozenset, pairs))


def _events(names):
    return frozenset(Event[name] for name in names.split())


def _scenario(feed, answers, events="", **more):
    return Scenario(answers=answers, events=_events(events), **feed | more)


ALONE = {"refs": (_ref("a"),)}
NO_SENDER = {"refs": (_ref("a", from_address=None),)}
SAME = {"refs": (_ref("a"), _ref("b")), "same": _pairs((0, 1))}
RELABELLED = {"refs": (_ref("a"), _ref("b", network="eth-mainnet")), "same": _pairs((0, 1))}
REINDEXED = {"refs": (_ref("a"), _ref("b", transfer_index=37)), "perhaps": _pairs((0, 1))}
RESPELLED = {
    "refs": (
        _ref("a", customer_ref="ann", to_address="TR7NHqje", transfer_index=None),
        _ref("b", customer_ref="ann"),
    ),
    "perhaps": _pairs((0, 1)),
}
ROUNDED = {"refs": (_ref("a"), _ref("b", network="eth", amount="249")), "perhaps": _pairs((0, 1))}
PAID_TWICE = {"refs": (_ref("a"), _ref("b", 2, transfer_index=1)), "perhaps": _pairs((0, 1))}
TWO_CUSTOMERS = {
    "refs": (
        _ref("a", transfer_index=None),
        _ref("b", 2, transfer_index=None, to_address="0xdecaf"),
    )
}
THRICE = {"refs": (_ref("a"), _ref("b"), _ref("c")), "same": _pairs((0, 1), (0, 2), (1, 2))}
ONE_WITH_NO_INDEX = {
    "refs": (_ref("a"), _ref("b"), _ref("c", transfer_index=None)),
    "same": _pairs((0, 1)),
    "perhaps": _pairs((0, 2), (1, 2)),
}

VERDICTS = (CREDIT, REVIEW, REJECT)
FINAL_VERDICTS = (CREDIT, REJECT)
EVERY_VERDICT = (*VERDICTS, GRAVER, OTHER_CODE, DEGRADED, NO_VERDICT, HALF_SCREENED)
FAULTS = (SERVER_ERROR, RATE_LIMITED, KEY_IN_USE)
REFUSALS = (BAD_KEY, BAD_REQUEST, FORBIDDEN)

EVERY_ACTION = (*USUAL_ACTIONS, ("withdraw", None), ("reject", "fees"))
IN_BULK = (*USUAL_ACTIONS, ("bulk rescreen", None))
NO_REJECTION = tuple(each for each in USUAL_ACTIONS if each != ("reject", "ops"))
VOIDS = (("rescreen", None), ("release", None), ("void", None), ("withdraw", None))
WITH_NOTES = (*IN_BULK, ("withdraw", None), ("note", None))

QUICK = {
    "old screenings": _scenario(
        ALONE,
        EVERY_VERDICT,
        "CLOCK STRANGER LOST CALLBACK_FAILS PAUSE",
        actions=EVERY_ACTION,
    ),
    "a clock that is set back": _scenario(ALONE, VERDICTS, "CLOCK_SET_BACK LOST CALLBACK_FAILS"),
    "bulk actions": _scenario(
        ALONE, (*VERDICTS, NO_VERDICT), "CLOCK CONFLICT REDELIVERY ADOPT", actions=WITH_NOTES
    ),
    "hand postings": _scenario(
        ALONE, VERDICTS, "BY_HAND ADOPT CONFLICT REDELIVERY CALLBACK_FAILS PAUSE"
    ),
    "slow answers": _scenario(ALONE, (*VERDICTS, DEGRADED), "SLOW CLOCK"),
    "slow answers in doubt": _scenario(ALONE, VERDICTS, "SLOW CONFLICT REDELIVERY PAUSE"),
    "faults": _scenario(
        ALONE, (*VERDICTS, *FAULTS), "LOST CRASH UNSENT RUNNING CONFLICT", refusals=REFUSALS
    ),
    "one transfer twice": _scenario(SAME, FINAL_VERDICTS, "LOST REDELIVERY CONFLICT"),
    "twins and slow answers": _scenario(SAME, FINAL_VERDICTS, "SLOW"),
    "twins and hand postings": _scenario(SAME, VERDICTS, "BY_HAND"),
    "twins adopted": _scenario(SAME, FINAL_VERDICTS, "ADOPT"),
    "another label, and no route": _scenario(RELABELLED, FINAL_VERDICTS, "LOST", routes=False),
    "another index": _scenario(REINDEXED, FINAL_VERDICTS, "LOST REDELIVERY"),
    "another index, adopted": _scenario(REINDEXED, FINAL_VERDICTS, "ADOPT", actions=IN_BULK),
    "two equal payments": _scenario(PAID_TWICE, FINAL_VERDICTS, "BY_HAND"),
    "two customers": _scenario(TWO_CUSTOMERS, VERDICTS),
    "one transfer three times": _scenario(THRICE, FINAL_VERDICTS, refusals=(BAD_REQUEST,)),
    "another spelling of the recipient": _scenario(RESPELLED, FINAL_VERDICTS),
    "another label and a rounded amount": _scenario(ROUNDED, FINAL_VERDICTS),
    "a twin changes between two approvals": _scenario(
        REINDEXED, (CREDIT,), "PAUSE", refusals=(BAD_REQUEST,)
    ),
    "a twin changes while a release waits": _scenario(SAME, (CREDIT, REVIEW), "CLOCK"),
    "operators void twins, and pass no version": _scenario(
        SAME, (CREDIT, REVIEW), "PAUSE", actions=VOIDS
    ),
    "a firewall refuses one deposit": _scenario(
        SAME, (CREDIT,), "LONG_FAULT", endless_fault=FORBIDDEN, actions=NO_REJECTION
    ),
    "one answer never comes": _scenario(
        SAME, (CREDIT,), "LONG_FAULT", endless_fault=GATEWAY_TIMEOUT, actions=NO_REJECTION
    ),
    "screenings are always slow": _scenario(ALONE, VERDICTS, "ALWAYS_SLOW STRANGER CLOCK"),
    "a slow request and a stranger": _scenario(ALONE, (CREDIT, REVIEW), "SLOW STRANGER"),
    "no sender": _scenario(NO_SENDER, VERDICTS, "CLOCK STRANGER CALLBACK_FAILS", actions=IN_BULK),
}

WIDE = {
    "everything on one ref": _scenario(
        ALONE,
        (*VERDICTS, GRAVER, DEGRADED, SERVER_ERROR),
        "LOST UNSENT STRANGER CLOCK CALLBACK_FAILS BY_HAND ADOPT REDELIVERY CONFLICT PAUSE",
        refusals=(BAD_REQUEST,),
        actions=EVERY_ACTION,
    ),
    "old screenings and a clock that is set back": _scenario(
        ALONE,
        EVERY_VERDICT,
        "CLOCK CLOCK_SET_BACK STRANGER LOST CALLBACK_FAILS PAUSE",
        actions=EVERY_ACTION,
    ),
    "slow reviews that differ": _scenario(ALONE, (*VERDICTS, GRAVER, DEGRADED), "SLOW CLOCK"),
    "slow answers and faults": _scenario(
        ALONE,
        (*VERDICTS, SERVER_ERROR),
        "SLOW LOST CLOCK CALLBACK_FAILS",
    ),
    "slow answers and withdrawals": _scenario(
        ALONE,
        (CREDIT, REVIEW, GRAVER),
        "SLOW CLOCK PAUSE",
        actions=(*USUAL_ACTIONS, ("withdraw", None)),
    ),
    "slow answers and hand postings": _scenario(ALONE, VERDICTS, "SLOW BY_HAND ADOPT CONFLICT"),
    "a long outage": _scenario(ALONE, VERDICTS, "LOST LONG_FAULT ADOPT", actions=IN_BULK),
    "twins in a long outage": _scenario(SAME, FINAL_VERDICTS, "LOST LONG_FAULT"),
    "no sender, and slow answers": _scenario(NO_SENDER, VERDICTS, "SLOW CLOCK"),
    "another index, between two approvals": _scenario(REINDEXED, VERDICTS, "PAUSE CLOCK"),
    "voids, withdrawals and releases that wait": _scenario(
        SAME, (CREDIT, REVIEW), "PAUSE CLOCK REDELIVERY", actions=VOIDS
    ),
    "another label, in review": _scenario(RELABELLED, VERDICTS, "LOST", routes=False),
    "twins in review": _scenario(SAME, VERDICTS, "LOST REDELIVERY CONFLICT"),
    "twins between two approvals": _scenario(SAME, FINAL_VERDICTS, "LOST CONFLICT PAUSE"),
    "twins and slow reviews": _scenario(SAME, VERDICTS, "SLOW"),
    "twins adopted and posted": _scenario(SAME, FINAL_VERDICTS, "ADOPT BY_HAND REDELIVERY"),
    "another index, in review": _scenario(REINDEXED, VERDICTS, "LOST REDELIVERY"),
    "another index, posted": _scenario(REINDEXED, FINAL_VERDICTS, "ADOPT BY_HAND"),
    "two equal payments in review": _scenario(PAID_TWICE, VERDICTS, "BY_HAND"),
    "three refs and lost answers": _scenario(THRICE, FINAL_VERDICTS, "LOST"),
    "three refs, one with no index": _scenario(ONE_WITH_NO_INDEX, FINAL_VERDICTS, "LOST"),
}
