"""The drill raises no false alarm."""

import pytest

from foreshock import Cause, NextStep
from foreshock.testing import MATRIX
from foreshock.testing.stories import STORIES
from tests.testing.ledgers import HOOKS, hooks_of, right, run
from tests.testing.ledgers.base import Ledger

# Each shape, and where it is most likely to be misjudged.
SHAPES = {
    right.Async: ["refused", "two_workers", "crash"],
    right.SweepsAFewARun: ["mixed_backlog"],
    right.DecidesOnlyInItsSweeper: ["hang", "mixed_backlog", "crash"],
    right.SweepsOnThreads: ["crash"],
    right.AsksAgainOnARedelivery: ["lost_response", "rate_limited"],
    right.RaisesForARedelivery: ["unavailable", "due_times"],
    right.RedrivesOnlyWhatIsHeld: ["reject", "final_is_final"],
    right.LocksWhileDeciding: ["two_workers"],
    right.WaitsOutALease: ["crash"],
    right.DeclinesDustAndUnknownAssets: ["all_sorts", "lookalikes", "exact_amounts"],
    right.HandsOverToAPerson: ["long_outage", "mixed_backlog", "due_times"],
    right.RaisesUntilItsFifthTry: ["three_rounds"],
    right.FreezesACustomerAfterAReject: ["neighbours", "final_is_final"],
    right.HoldsACreditWithNoSender: ["no_sender"],
    right.RejectsADepositWithNoSender: ["no_sender"],
    right.HasOneBranchForAllHolds: ["second_answer", "final_is_final", "due_times"],
    right.LeavesEachAlertToAPerson: ["unauthorized", "second_answer"],
    right.ConfirmsAReplayedCredit: ["lost_response", "replayed_credit"],
    right.MakesItsOwnRef: ["neighbours", "lookalikes", "tls_expired"],
    right.HoldsAPossibleDuplicate: ["neighbours", "lookalikes"],
    right.PrefixesTheRef: ["neighbours"],
    right.RetriesAtOnce: ["reset"],
    right.BuildsItsOwnClient: ["rate_limited"],
    right.TiedToOneThread: ["crash"],
    right.InOneTransaction: ["crash"],
    right.HandWritten: ["credit", "dns_failure", "in_flight", "unnamed_credit", "due_times"],
}
SKIPPED = {
    (right.TiedToOneThread, "two_workers"),
    (right.InOneTransaction, "two_workers"),
    (right.HandWritten, "crash"),
    (right.BuildsItsOwnClient, "crash"),
}
# Timeouts are slow, and the story `second_answer` has one.
PLAYS = [*(s.name for s in MATRIX if s.cause is not Cause.TIMEOUT), *STORIES]


def passes(kind, play):
    try:
        return run(kind, play).rows != {}
    except pytest.skip.Exception as skipped:
        if "the machine paused" in str(skipped):
            raise  # It says nothing about this shape.
        return False


def test_the_plain_ledger_passes(foreshock_drill):
    ledger = Ledger(foreshock_drill)
    foreshock_drill.run(**hooks_of(ledger))
    assert next(iter(ledger.rows.values())).deposit == foreshock_drill.deposit


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "play"), [(k, p) for k, plays in SHAPES.items() for p in plays])
def test_a_right_shape_passes_where_it_is_most_at_risk(kind, play):
    assert passes(kind, play)


@pytest.mark.parametrize("scenario", [s.name for s in MATRIX if s.next_step is NextStep.ALERT])
def test_one_branch_for_all_holds_outlasts_each_alert_but_a_conflict(scenario):
    ledger = run(right.HasOneBranchForAllHolds, scenario)
    (row,) = ledger.rows.values()
    waits_for_a_person = scenario in ("conflict", "unprocessable")
    assert (row.state, row.due_at) == ("held" if waits_for_a_person else "credited", None)


@pytest.mark.parametrize("scenario", ["replayed_credit", "lost_response"])
def test_a_ledger_that_confirms_a_replay_passes_without_redrive(scenario):
    assert len(run(right.CreditsOnlyAFreshAnswer, scenario, without=["redrive"]).posted) == 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", SHAPES)
def test_a_right_shape_passes_everywhere(kind):
    assert {(kind, play) for play in PLAYS if not passes(kind, play)} == {
        case for case in SKIPPED if case[0] is kind
    }


@pytest.mark.parametrize(
    ("kind", "story"),
    [
        (right.HasItsOwnNames, "all_sorts"),
        (right.RefusesALongRef, "lookalikes"),
        (right.FoldsTheCaseOfARef, "lookalikes"),
        (right.KnowsADepositByHashAndIndex, "lookalikes"),
    ],
)
def test_a_ledger_may_rename_or_refuse_what_is_unusual(kind, story):
    assert passes(kind, story)


def test_with_the_hooks_of_0_1_0_a_ledger_may_ignore_the_network():
    assert run(right.KnowsOnlyEthereum, "all_sorts", without=HOOKS[4:]).posted
