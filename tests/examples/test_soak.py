from types import SimpleNamespace

import pytest

from tests.soak import deposit, faults

REJECTED, CLEAN = deposit(0), deposit(2)
ENTRY = (CLEAN.deposit_ref, CLEAN.amount)


@pytest.mark.parametrize(
    ("state", "posted", "found"),
    [
        ("rejected ROUTE", [ENTRY], []),
        ("rejected ROUTE", [ENTRY, (REJECTED.deposit_ref, REJECTED.amount)], ["without a CREDIT"]),
        ("rejected ROUTE", [ENTRY, ENTRY], ["twice"]),
        ("rejected ROUTE", [(CLEAN.deposit_ref, 2)], ["with a wrong amount"]),
        ("rejected ROUTE", [], ["stranded"]),
        ("held RETRY", [ENTRY], ["stranded"]),
    ],
)
def test_the_soaks_check_finds_each_fault(state, posted, found):
    requests = [SimpleNamespace(deposit_ref=CLEAN.deposit_ref, verdict="CREDIT")]

    counts = faults([REJECTED, CLEAN], requests, {REJECTED.deposit_ref: state}, posted)

    assert [name.removeprefix("credited ") for name, count in counts.items() if count] == found
