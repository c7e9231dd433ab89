from types import SimpleNamespace

import attrs
import pytest

from tests.soak import Outcome, deposit, faults

SENT = [deposit(number) for number in range(5)]
REJECTED, RISKY, CLEAN, TWIN, HUNG = ((one.deposit_ref, one.amount) for one in SENT)
HOLDS = {RISKY[0]: "REVIEW RISK", TWIN[0]: "REVIEW DUPLICATE_TRANSFER", HUNG[0]: "RETRY TIMEOUT"}
VERDICTS = [(REJECTED, "REJECT"), (RISKY, "HOLD"), (CLEAN, "CREDIT"), (TWIN, "CREDIT")]
RIGHT = Outcome(
    sent=SENT,
    acknowledged={one.deposit_ref for one in SENT},
    requests=[SimpleNamespace(deposit_ref=ref, verdict=said) for (ref, _), said in VERDICTS],
    holds=HOLDS,
    credited=[CLEAN],
    routed=[REJECTED],
    balances={},
    announced=[CLEAN[0], REJECTED[0]],
    dropped={TWIN[0]},
)


@pytest.mark.parametrize(
    ("changes", "found"),
    [
        ({}, []),
        ({"credited": [CLEAN, REJECTED], "routed": []}, ["credited without a CREDIT"]),
        ({"credited": [], "routed": [REJECTED, CLEAN]}, ["routed without a REJECT"]),
        ({"credited": [CLEAN, CLEAN]}, ["transfers posted twice"]),
        ({"routed": [REJECTED, REJECTED]}, ["transfers posted twice"]),
        (
            {
                "credited": [CLEAN, TWIN],
                "holds": {RISKY[0]: "REVIEW RISK", HUNG[0]: "RETRY TIMEOUT"},
            },
            ["transfers posted twice"],
        ),
        ({"credited": [(CLEAN[0], 2)]}, ["posted with a wrong amount"]),
        ({"balances": {2: CLEAN[1], 3: 0}}, []),
        ({"balances": {2: CLEAN[1] * 2}}, ["wrong balances"]),
        ({"balances": {3: TWIN[1]}}, ["wrong balances"]),
        ({"announced": [CLEAN[0], CLEAN[0], REJECTED[0]]}, ["announced twice"]),
        ({"announced": [REJECTED[0]]}, ["booked with no notice"]),
        ({"routed": []}, ["stranded"]),
        ({"holds": HOLDS | {HUNG[0]: "ALERT CALLBACK_FAILED"}}, ["stranded"]),
        ({"holds": HOLDS | {RISKY[0]: "RETRY TIMEOUT"}}, ["stranded"]),
        ({"holds": HOLDS | {CLEAN[0]: "RETRY TIMEOUT"}}, ["stranded"]),
        ({"holds": HOLDS | {CLEAN[0]: HOLDS[TWIN[0]]}, "credited": []}, ["stranded"]),
        ({"acknowledged": {REJECTED[0]}, "holds": {}, "credited": []}, ["never delivered"]),
    ],
)
def test_the_soaks_check_finds_each_fault(changes, found):
    assert [name for name, n in faults(attrs.evolve(RIGHT, **changes)).items() if n] == found
