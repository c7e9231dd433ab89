"""The drill as its user meets it: attributes, skips, messages, hangs and event loops."""

import asyncio
import bdb
import signal
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from foreshock.testing import Drill, Sandbox, drill, hooks, injector, server, stall_detector
from foreshock.testing.matrix import SCENARIOS
from foreshock.testing.stories import STORIES
from tests.testing.ledgers import HOOKS, hooks_of, right, run
from tests.testing.ledgers.base import Ledger
from tests.testing.ledgers.wrong import matrix, stories

OPTIONAL = HOOKS[2:]


@pytest.fixture
def clock(monkeypatch):
    """The clock of the watchdog and the stall detector. It moves only with `clock.now`."""
    still = SimpleNamespace(now=0, monotonic=lambda: still.now)
    monkeypatch.setattr(hooks, "time", still)
    monkeypatch.setattr(stall_detector, "time", still)
    return still


def test_a_drill_says_what_it_will_play(sandbox):
    in_matrix, in_story = Drill(sandbox, SCENARIOS["reject"]), Drill(sandbox, "three_rounds")

    assert (in_matrix.story, in_matrix.scenario.name) == (None, "reject")
    assert (in_story.story, in_story.scenario.name) == ("three_rounds", "screening_degraded")
    assert in_matrix.deposit.deposit_ref != in_story.deposit.deposit_ref
    assert in_matrix.deposit.from_address != in_story.deposit.from_address


@pytest.mark.parametrize(
    ("story", "hook"),
    [
        ("second_answer", "redrive"),
        ("three_rounds", "redrive"),
        ("long_outage", "redrive"),
        ("mixed_backlog", "redrive"),
        ("restart", "redrive"),
        ("restart", "restart"),
        ("due_times", "sweep"),
        ("rejections", "rejected"),
        ("exact_amounts", "amount"),
        ("blind_spots", "blind_spots"),
    ],
)
def test_a_story_without_its_hook_is_skipped_and_names_it(story, hook):
    with pytest.raises(pytest.skip.Exception, match=f"the hook `{hook}`$"):
        run(Ledger, story, without=[hook])


@pytest.mark.parametrize(
    ("kind", "play", "without", "reason"),
    [
        (right.TiedToOneThread, "two_workers", (), "on a second thread"),
        (right.InOneTransaction, "two_workers", (), "on a second thread"),
        (right.HandWritten, "crash", (), r"drill.client\(\)"),
        (right.HandWritten, "refused", OPTIONAL, "no request arrived.*`redrive`"),
    ],
)
def test_what_was_not_tried_is_skipped(kind, play, without, reason):
    with pytest.raises(pytest.skip.Exception, match=reason):
        run(kind, play, without=without)


@pytest.mark.parametrize("story", STORIES)
def test_without_redrive_a_stranded_hold_is_no_failure(story):
    try:
        ledger = run(matrix.StaysInRoundZero, story, without=OPTIONAL)
    except pytest.skip.Exception as skipped:
        reason = str(skipped)
    else:
        reason = None if ledger.rows else "nothing was delivered"
    tried = {"final_is_final", "neighbours", "lookalikes", "all_sorts", "no_sender"}
    tried |= {"two_workers", "crash"}
    assert (reason is None) == (story in tried)


@pytest.mark.parametrize(
    ("kind", "play", "did"),
    [
        (matrix.SkipsAReplay, "replayed_credit", "did not credit"),
        (stories.AsksAgainAboutARejection, "final_is_final", "after a REJECT"),
        (stories.KnowsADepositByItsHash, "neighbours", "never asked"),
        (stories.NeverLooksForASender, "no_sender", "has no sender"),
    ],
)
def test_two_hooks_are_enough_for_some_bugs(kind, play, did):
    with pytest.raises(AssertionError, match=did):
        run(kind, play, without=OPTIONAL)


def test_without_redrive_a_redelivery_meets_the_second_answer():
    class Lenient(right.AsksAgainOnARedelivery):
        def may_credit(self, row, decision):
            return row.tries > 1 and decision.status_code == 200

    with pytest.raises(AssertionError, match="had no CREDIT"):
        run(Lenient, "second_answer", without=OPTIONAL)


@pytest.mark.parametrize("play", ["dripped_headers", "dripped_body"])
def test_a_drip_ends_early_for_a_client_that_times_each_read(play, monkeypatch):
    monkeypatch.setattr(server, "LONGEST_STALL", 3600)  # A whole one would count as a hung hook.

    assert run(right.HandWritten, play).posted


@pytest.mark.parametrize("play", ["credit", "reject", "degraded_credit", "refused"])
def test_the_drills_client_waits_for_an_answer_that_is_late(play):
    class Impatient(Ledger):
        def connect(self):
            return self.drill.client(timeout=0.01)

    with Sandbox(latency=0.05) as sandbox:
        playing = Drill(sandbox, SCENARIOS[play])
        ledger = Impatient(playing)
        playing.run(**hooks_of(ledger))

    assert ledger.row(playing.deposit).state == ("rejected" if play == "reject" else "credited")


@pytest.mark.parametrize(
    ("base", "pause", "outcome", "says"),
    [
        (right.BuildsItsOwnClient, 1, pytest.skip.Exception, "run this again: .* machine paused"),
        (right.BuildsItsOwnClient, 0.1, AssertionError, "did not credit"),
        (Ledger, 1, AssertionError, "did not credit"),
    ],
)
def test_a_pause_excuses_a_lost_answer_only_in_a_client_of_your_own(
    clock, base, pause, outcome, says
):
    class LosesTheAnswer(base):
        def record(self, row, decision):
            clock.now += pause

    with pytest.raises((AssertionError, pytest.skip.Exception), match=says) as caught:
        run(LosesTheAnswer, "credit", without=OPTIONAL)

    assert caught.type is outcome


def test_a_pause_excuses_no_credit_without_a_credit_verdict(clock):
    class FailsOpen(right.BuildsItsOwnClient):
        def may_credit(self, row, decision):
            clock.now += 1
            return True

    with pytest.raises((AssertionError, pytest.skip.Exception), match="had no CREDIT") as caught:
        run(FailsOpen, "unavailable")

    assert caught.type is AssertionError


def test_a_timeout_before_the_request_is_in_raises_no_alarm(monkeypatch):
    monkeypatch.setattr(injector, "_SHORT_TIMEOUT", 0)

    class NotesCauses(Ledger):
        def may_credit(self, row, decision):
            self.memory[decision.cause] = True
            return super().may_credit(row, decision)

    assert "TIMEOUT" in run(NotesCauses, "second_answer").memory


def test_a_failure_tells_the_story_step_by_step():
    class Broken(Ledger):
        def next_try(self, row):
            self.decide(row)
            raise KeyError("pool")

    with pytest.raises(AssertionError) as caught:
        run(Broken, "unavailable")

    lines = str(caught.value).splitlines()
    assert lines[0].startswith("In the scenario 'unavailable', the ledger did not credit")
    assert lines[2:10] == [
        "  Injected: 503; then 200, CREDIT",
        "  What happened:",
        "    handle(deposit 1)",
        "      It asks about deposit 1 with key 1: 503",
        "    handle(deposit 1)",
        "    redrive(deposit 1)",
        "      It asks about deposit 1 with key 1: 503",
        "      redrive raised KeyError(\"'pool'\")",
    ]
    assert "    The clock moves by 1 hour." in lines


def test_a_long_story_is_cut_in_the_middle_and_the_clock_is_put_back():
    class Late(Ledger):
        def may_credit(self, row, decision):
            return row.tries == 25

    started = time.time()
    with pytest.raises(AssertionError, match=r"\.\.\. \d+ more lines \.\.\.") as caught:
        run(Late, "long_outage")

    assert len(str(caught.value).splitlines()) < 50
    assert time.time() - started < 3600


def test_hooks_that_ignore_the_deposit_are_told_so():
    class CountsAll(Ledger):
        def credits(self, deposit):
            return len(self.posted)

    with pytest.raises(AssertionError, match="must count that deposit's credits alone"):
        run(CountsAll, "neighbours")


def test_a_credit_that_disappears_fails():
    class Reverses(Ledger):
        def redrive(self, deposit):
            self.posted.clear()

    with pytest.raises(AssertionError, match="lost a credit"):
        run(Reverses, "credit")


def test_the_tests_own_assertion_is_not_taken_for_a_call_to_redeliver():
    class Checked(Ledger):
        def handle(self, deposit):
            super().handle(deposit)
            raise AssertionError("nobody was paged")

    with pytest.raises(AssertionError, match=r"^nobody was paged$"):
        run(Checked, "unauthorized")


def test_a_request_about_something_else_is_shown():
    class Confused(right.HandWritten):
        def fields(self, deposit):
            return {"deposit_ref": "dep_1"}

    with pytest.raises(AssertionError, match="'dep_1', no deposit of this drill"):
        run(Confused, "reject", without=OPTIONAL)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_hook_that_hangs_is_ended(is_async, clock):
    def run_out():
        clock.now += 31

    class Deadlocks(Ledger):
        def first_try(self, row):
            run_out()
            threading.Event().wait()

    class AwaitsForEver(right.Async):
        async def next_try(self, row):
            asyncio.get_running_loop().call_soon(run_out)
            await asyncio.Event().wait()

    handler = signal.getsignal(signal.SIGVTALRM)

    with pytest.raises(AssertionError, match="hung in a hook, which did not return within 30 s"):
        run(AwaitsForEver if is_async else Deadlocks, "credit")

    assert signal.getsignal(signal.SIGVTALRM) is handler


def test_a_hook_that_waits_in_the_debugger_is_left_alone(clock):
    class SlowReader(bdb.Bdb):
        def user_line(self, frame):
            clock.now += 31
            signal.raise_signal(signal.SIGVTALRM)  # As the watchdog is about to.
            self.set_continue()

    class Debugged(Ledger):
        def first_try(self, row):
            tracer = sys.gettrace()
            SlowReader().runcall(super().first_try, row)
            sys.settrace(tracer)  # That of coverage.

    assert run(Debugged, "credit").posted


def test_a_second_worker_that_hangs_is_reported(monkeypatch, clock):
    monkeypatch.setattr(drill, "HOOK_LIMIT", 0.2)  # With the clock still, for that worker alone.
    freed = threading.Event()

    class HangsOffTheMainThread(Ledger):
        def handle(self, deposit):
            if threading.current_thread() is not threading.main_thread():
                freed.wait(600)
            else:
                super().handle(deposit)

    with pytest.raises(AssertionError, match="hung in a hook"):
        run(HangsOffTheMainThread, "two_workers")
    freed.set()


def test_run_works_inside_a_running_loop():
    async def test():
        return run(right.Async, "crash")

    assert asyncio.run(test()).posted


def test_arun_runs_the_hooks_on_the_tests_own_loop(sandbox):
    loops = set()

    class Watched(right.Async):
        async def next_try(self, row):
            loops.add(asyncio.get_running_loop())
            await super().next_try(row)

    async def test():
        playing = Drill(sandbox, "crash")
        await playing.arun(**hooks_of(Watched(playing)))
        assert loops == {asyncio.get_running_loop()}

    asyncio.run(test())


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"credits": lambda deposit: True}, TypeError, "must return a count"),
        ({"credits": {}.__getitem__}, AssertionError, "raised KeyError(.*) from credits"),
        ({"credits": None}, TypeError, "credits must be a function, not NoneType"),
        ({"sweep": 3}, TypeError, "sweep must be a function, not int"),
    ],
)
def test_a_hook_of_the_wrong_kind_is_named(sandbox, changes, error, message):
    playing = Drill(sandbox, SCENARIOS["credit"])
    with pytest.raises(error, match=message):
        playing.run(**hooks_of(Ledger(playing)) | changes)


def test_misuse_says_what_to_do(sandbox):
    with pytest.raises(ValueError, match="choose from second_answer, "):
        Drill(sandbox, "nope")
    playing = Drill(sandbox, SCENARIOS["credit"])
    with pytest.raises(TypeError, match="redrvie"):
        asyncio.run(playing.arun(handle=print, credits=print, redrvie=print))
    playing.run(**hooks_of(Ledger(playing)))
    with pytest.raises(RuntimeError, match="a drill runs once"):
        playing.run(**hooks_of(Ledger(playing)))
