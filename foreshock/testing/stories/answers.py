"""Stories in which the service's answer changes."""

from typing import TYPE_CHECKING

from ..._decision import Cause, Verdict
from ..matrix import INTERNAL, MATRIX, SCENARIOS, Fault
from ..trail import Track

if TYPE_CHECKING:
    from ..stage import Stage


def one_scenario(stage: "Stage", first: Track) -> None:
    """What each row of the matrix does."""
    stage.deliver(first)
    stage.call("handle", first)
    if "redrive" not in stage.hooks:
        stage.expect_outcome(first)
        return
    if first.playing.cause is not Cause.TIMEOUT:
        stage.call("redrive", first)
    stage.recover(first)
    stage.call("handle", first)


def second_answer(stage: "Stage", first: Track) -> None:
    # Without `redrive`, a redelivery brings the answer, and nothing waits out a back-off.
    optional = "redrive" not in stage.hooks
    # A drip gives the same decision as `hang`, and each would cost another timeout.
    drips = (Fault.DRIP_HEADERS, Fault.DRIP_BODY)
    answers = [s for s in MATRIX if not s.before_request and s.fault not in drips]
    after_degraded = {"unavailable", "lost_response", "unknown_verdict", "forbidden", "risk_hold"}
    cases = [("unavailable", answer) for answer in answers]
    if stage.scene.clients:  # Only the drill's client can play these in a story.
        cases += [("unavailable", s) for s in (SCENARIOS["dns_failure"], SCENARIOS["tls_expired"])]
        cases += [("unavailable", INTERNAL)]
    cases += [("list_stale", s) for s in answers if s.name in {*after_degraded, "reject"}]
    # Holds that stay come last, so that they can't fill the batch of a sweeper.
    cases.sort(key=lambda case: (case[1].verdict is Verdict.REJECT, not case[1].transient))
    for number, (held_by, answer) in enumerate(cases):
        track = stage.deliver(stage.deposit(held_by, optional=optional) if number else first)
        stage.ask_again(track, answer.name)
        stage.recover(track)
    if stage.scene.clients:  # The matrix has no row for it.
        stage.recover(stage.deliver(stage.deposit(INTERNAL.name)))
    stage.needs("redrive")


def final_is_final(stage: "Stage", first: Track) -> None:
    def deliver(scenario: str) -> Track:
        return stage.deliver(stage.deposit(scenario))

    final = [stage.deliver(first), deliver("unknown_reason_hold"), deliver("credit")]
    broken = [deliver("forbidden"), deliver("unknown_verdict")]  # Time mustn't release these.
    for verdict in ("credit", "risk_hold", "reject"):  # The same, where a sweep got the verdict.
        for held_by in ("unavailable", "list_stale"):
            final.append(deliver(held_by))
            stage.ask_again(final[-1], verdict)
    final += map(deliver, ("reject", "degraded_hold", "degraded_reject"))
    for days in (35, 400):
        stage.scene.move_clock(days=days)
        stage.scene.forget_keys()
        for track in final:
            stage.play(track, "credit")
        for track in final + broken:
            stage.retry(track)
            stage.call("handle", track)
            stage.retry(track)


def three_rounds(stage: "Stage", first: Track) -> None:
    stage.deliver(first)
    stage.ask_again(first, "list_stale")
    stage.ask_again(first, "decision_timeout")
    stage.ask_again(first, "unavailable")  # An outage must not cost the deposit its round.
    stage.recover(first)
    unanswered = stage.deliver(stage.deposit("unavailable"))
    stage.ask_again(unanswered, "reset")
    stage.ask_again(unanswered, "internal_error")
    stage.recover(unanswered)
    stage.needs("redrive")


def long_outage(stage: "Stage", first: Track) -> None:
    stage.deliver(first)
    first.may_hold = True  # It may go to a person.
    scenarios = ["reset"] * 10 + ["unavailable"] * 9 + ["screening_degraded"] * 11
    if stage.scene.clients:  # Any other client would wait out each timeout and Retry-After.
        scenarios += ["hang"] * 5 + ["rate_limited"] * 5 + ["dns_failure", "tls_expired"]
    scenarios += ["corrupt_body"]
    for number, scenario in enumerate(scenarios, 1):
        if number > 8:  # Until then the clock stands, and the client backs off.
            stage.scene.move_clock(days=30)
            stage.play(first, scenario)
        stage.retry(first)
        stage.call("handle", first)
        if scenarios[number : number + 1] != [scenario]:  # A newcomer meets each fault's end.
            newcomer = stage.deposit(scenario, optional=True)
            stage.call("handle", newcomer)
            stage.play(newcomer, "credit")
    stage.recover(*stage.trail.tracks)
    stage.needs("redrive")


def mixed_backlog(stage: "Stage", first: Track) -> None:
    stage.needs("redrive")
    # After a 429 the client backs off, and holds the next deposit without asking.
    stage.deliver(first)
    unasked = stage.deposit("rate_limited")
    stage.call("handle", unasked)
    stage.recover(first, unasked)
    stuck = stage.deliver(stage.deposit("internal_error"))
    stuck.may_hold = True  # It meets every sweep below, so it may go to a person.
    answers = ("credit", "risk_hold", "degraded_credit", "credit", "credit", "reject")
    backlog = [stage.deposit(held_by) for held_by in ("list_stale", "unavailable") * 3]
    for track in backlog:
        stage.call("handle", track)
    for track, answer in zip(backlog, answers, strict=True):
        stage.play(track, answer)
    stage.settle(stuck, *backlog)
    stage.recover(stuck)
