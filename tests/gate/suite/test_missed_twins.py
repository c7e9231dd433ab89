"""Twins that an earlier release stored as different transfers are credited once."""

import pytest

from foreshock.gate import Refused, State
from foreshock.gate._rules import transfers
from tests.gate.service import (
    CREDIT,
    DUPLICATE,
    REJECT,
    REVIEW,
    TRANSFER,
    by_two,
    deposit,
    standing,
)

ROUNDED = TRANSFER | {"network": "eth", "amount": "7351"}


@pytest.fixture
def store_pair(deliver, monkeypatch):
    """Delivers `a` and then `b` as 0.3.0 did, which took them for different transfers."""

    def run(first_answer, second_answer):
        with monkeypatch.context() as patch:
            patch.setattr(transfers, "likeness", lambda a, b: transfers.Likeness.DISTINCT)
            deliver(first_answer, "a", **TRANSFER)
            deliver(second_answer, "b", **ROUNDED)

    return run


@pytest.mark.parametrize(
    ("answers", "credited", "stopped"),
    [
        ((CREDIT, 503), ["a"], "b"),
        ((503, CREDIT), ["b"], "a"),
        ((503, 503), ["a"], "b"),
        ((REJECT, 503), [], "b"),
        ((503, REJECT), [], "a"),
    ],
)
def test_a_sweep_holds_one_as_a_duplicate(gate, books, store_pair, answers, credited, stopped):
    store_pair(*answers)

    gate.sweep(early=True)

    assert (books.credited, standing(gate.get(stopped))) == (credited, DUPLICATE)


def test_a_release_is_stopped_until_two_people_rescreen_the_duplicate(gate, books, store_pair):
    store_pair(REVIEW, CREDIT)

    with pytest.raises(Refused, match="now waits as DUPLICATE_TRANSFER"):
        by_two(gate.release)
    assert books.credited == ["b"]

    by_two(gate.rescreen)
    gate.sweep()
    assert books.credited == ["a", "b"]


def test_the_original_is_credited_after_a_twin_that_people_told_apart(gate, books, deliver):
    deliver(REVIEW, "a", **TRANSFER)
    gate.handle(deposit("b", **ROUNDED))
    by_two(gate.rescreen, "b")
    gate.sweep()

    assert by_two(gate.release).state is State.CREDITED
    assert books.credited == ["a", "b"]
