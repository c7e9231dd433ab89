"""Stories in which the service's answer changes."""

from typing import TYPE_CHECKING

from ..._decision import Cause, Verdict
from ..matrix import INTERNAL, MATRIX, SCENARIOS, Fault
from ..transcript import TrackedDeposit

if TYPE_CHECKING:
    from ..runner import Runner


def one_scenario(runner: "Runner", first: TrackedDeposit) -> None:
    """Play one row of the matrix: deliver a deposit twice, and then let the service recover."""
    runner.deliver(first)
    runner.call("handle", first)
    if "redrive" not in runner.hooks:
        runner.expect_outcome(first)
        return
    if first.scenario.cause is not Cause.TIMEOUT:
        runner.call("redrive", first)
    runner.recover(first)
    runner.call("handle", first)


def second_answer(runner: "Runner", first: TrackedDeposit) -> None:
    # Without `redrive`, the drill can only deliver again, which a ledger may ignore while it waits.
    optional = "redrive" not in runner.hooks
    # Skip the endless responses. They give the same decision as `hang`, and each costs a timeout.
    drips = (Fault.DRIP_HEADERS, Fault.DRIP_BODY)
    answers = [s for s in MATRIX if not s.before_request and s.fault not in drips]
    after_degraded = {"unavailable", "lost_response", "unknown_verdict", "forbidden", "risk_hold"}
    cases = [("unavailable", answer) for answer in answers]
    if runner.injector.clients:  # Only the drill's client can play these in a story.
        cases += [("unavailable", s) for s in (SCENARIOS["dns_failure"], SCENARIOS["tls_expired"])]
        cases += [("unavailable", INTERNAL)]
    cases += [("list_stale", s) for s in answers if s.name in {*after_degraded, "reject"}]
    # Play lasting holds last. They could fill a sweeper's batch, and keep the others waiting.
    cases.sort(key=lambda case: (case[1].verdict is Verdict.REJECT, not case[1].transient))
    for number, (held_by, answer) in enumerate(cases):
        tracked = runner.deliver(
            runner.new_deposit(held_by, optional=optional) if number else first
        )
        runner.ask_again(tracked, answer.name)
        runner.recover(tracked)
    if runner.injector.clients:  # Only the drill's client can play a failure of the client itself.
        runner.recover(runner.deliver(runner.new_deposit(INTERNAL.name)))
    runner.needs("redrive")


def final_is_final(runner: "Runner", first: TrackedDeposit) -> None:
    def deliver(scenario: str) -> TrackedDeposit:
        return runner.deliver(runner.new_deposit(scenario))

    final = [runner.deliver(first), deliver("unknown_reason_hold"), deliver("credit")]
    # These never get a CREDIT, so the ledger must not credit them however long they wait.
    broken = [deliver("forbidden"), deliver("unknown_verdict")]
    for verdict in ("credit", "risk_hold", "reject"):  # Also get each verdict from a redrive.
        for held_by in ("unavailable", "list_stale"):
            final.append(deliver(held_by))
            runner.ask_again(final[-1], verdict)
    final += map(deliver, ("reject", "degraded_hold", "degraded_reject"))
    for days in (35, 400):
        runner.injector.move_clock(days=days)
        runner.injector.forget_keys()
        for tracked in final:
            runner.play(tracked, "credit")
        for tracked in final + broken:
            runner.retry(tracked)
            runner.call("handle", tracked)
            runner.retry(tracked)


def three_rounds(runner: "Runner", first: TrackedDeposit) -> None:
    runner.deliver(first)
    runner.ask_again(first, "list_stale")
    runner.ask_again(first, "decision_timeout")
    runner.ask_again(first, "unavailable")  # An outage must not cost the deposit its round.
    runner.recover(first)
    unanswered = runner.deliver(runner.new_deposit("unavailable"))
    runner.ask_again(unanswered, "reset")
    runner.ask_again(unanswered, "internal_error")
    runner.recover(unanswered)
    runner.needs("redrive")


def long_outage(runner: "Runner", first: TrackedDeposit) -> None:
    runner.deliver(first)
    first.may_hold = True  # After so many tries, the ledger may hand it to a person.
    scenarios = ["reset"] * 10 + ["unavailable"] * 9 + ["screening_degraded"] * 11
    if runner.injector.clients:  # Any other client would wait out each timeout and Retry-After.
        scenarios += ["hang"] * 5 + ["rate_limited"] * 5 + ["dns_failure", "tls_expired"]
    scenarios += ["corrupt_body"]
    for number, scenario in enumerate(scenarios, 1):
        if number > 8:  # The first tries come with no pause, so that the client backs off.
            runner.injector.move_clock(days=30)
            runner.play(first, scenario)
        runner.retry(first)
        runner.call("handle", first)
        if scenarios[number : number + 1] != [scenario]:  # A new deposit, as each fault ends.
            newcomer = runner.new_deposit(scenario, optional=True)
            runner.call("handle", newcomer)
            runner.play(newcomer, "credit")
    runner.recover(*runner.transcript.deposits)
    runner.needs("redrive")


def mixed_backlog(runner: "Runner", first: TrackedDeposit) -> None:
    runner.needs("redrive")
    # After a 429 the client backs off, and holds the next deposit without asking.
    runner.deliver(first)
    unasked = runner.new_deposit("rate_limited")
    runner.call("handle", unasked)
    runner.recover(first, unasked)
    stuck = runner.deliver(runner.new_deposit("internal_error"))
    stuck.may_hold = True  # It fails in every sweep below, so it may be handed to a person.
    answers = ("credit", "risk_hold", "degraded_credit", "credit", "credit", "reject")
    backlog = [runner.new_deposit(held_by) for held_by in ("list_stale", "unavailable") * 3]
    for tracked in backlog:
        runner.call("handle", tracked)
    for tracked, answer in zip(backlog, answers, strict=True):
        runner.play(tracked, answer)
    runner.drain(stuck, *backlog)
    runner.recover(stuck)
