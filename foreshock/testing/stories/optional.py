"""Stories that each need an optional hook."""

from typing import TYPE_CHECKING

from ..transcript import TrackedDeposit

if TYPE_CHECKING:
    from ..runner import Runner


def due_times(runner: "Runner", first: TrackedDeposit) -> None:
    if "sweep" not in runner.hooks:
        runner.skip(
            "if due times are on the database's clock, as the gate's are, leave this skipped; "
            "otherwise give run() the hook `sweep`"
        )
    runner.deliver(first)
    _expect_retry_only_when_due(runner, first)
    held = runner.deliver(runner.new_deposit("unavailable"))
    _sweep_until_asked(runner, held, "unavailable")
    _sweep_until_asked(runner, held, "budget_exhausted")
    _expect_retry_only_when_due(runner, held)
    if runner.injector.clients:
        _expect_retry_after_crashes(runner)
    for answer in ("risk_hold", "reject"):
        _sweep_until_asked(runner, runner.deliver(runner.new_deposit("unavailable")), answer)
    for tracked in runner.transcript.deposits:
        runner.play(tracked, "credit")
    # These never get a CREDIT, so the ledger must not credit them however long they wait.
    for scenario in ("forbidden", "unknown_verdict", "unavailable"):
        runner.deliver(runner.new_deposit(scenario, optional=True))
    runner.injector.move_clock(days=35)
    runner.injector.forget_keys()
    for tracked in runner.transcript.deposits:
        runner.call("sweep", tracked)
    runner.expect_outcome(*runner.transcript.deposits)


def _sweep_until_asked(runner: "Runner", tracked: TrackedDeposit, answer: str) -> None:
    """Move the clock in growing steps, until the sweeper asks again and gets `answer`."""
    runner.play(tracked, answer)
    tries = tracked.tries
    # For a spent budget, the SDK waits about an hour. A hand-written client chooses its own wait.
    longest_wait = 120 if runner.injector.clients else 24 * 60
    for minutes in (5, 60, longest_wait):
        runner.injector.move_clock(minutes=minutes)
        if tracked.unacknowledged:
            runner.call("handle", tracked)
        runner.call("sweep", tracked)
        if tracked.tries > tries:
            return
    runner.oracle.fail_late(tracked)


def _expect_retry_only_when_due(runner: "Runner", tracked: TrackedDeposit) -> None:
    """Check that a deposit held for a spent budget is asked about when due, and not before."""
    asked = len(tracked.requests)
    runner.call("sweep", tracked)
    if runner.injector.clients:
        runner.injector.move_clock(minutes=10)
        runner.call("sweep", tracked)
    runner.oracle.check_not_early(tracked, since=asked)
    _sweep_until_asked(runner, tracked, "credit")


def _expect_retry_after_crashes(runner: "Runner") -> None:
    """The real sweeper must find what a dead worker left behind."""
    new = runner.new_deposit("credit")
    with runner.crashing(new, "before"):
        runner.call("handle", new)
    if not new.requests:
        _sweep_until_asked(runner, new, "credit")
    held = runner.deliver(runner.new_deposit("unavailable"))
    with runner.crashing(held, "before"):
        _sweep_until_asked(runner, held, "credit")
    if not any(request.got_credit for request in held.requests):
        _sweep_until_asked(runner, held, "credit")


def restart(runner: "Runner", first: TrackedDeposit) -> None:
    runner.needs("restart", "redrive")
    runner.drain(runner.deliver(first), runner.deliver(runner.new_deposit("degraded_credit")))
    after_three_rounds = runner.deliver(runner.new_deposit("screening_degraded"))
    runner.ask_again(after_three_rounds, "list_stale")
    runner.ask_again(after_three_rounds, "decision_timeout")
    in_first_round = runner.new_deposit("unavailable")
    runner.call("handle", in_first_round)
    undecided = runner.new_deposit("credit")
    with runner.crashing(undecided, "before"):
        runner.call("handle", undecided)
    runner.restart()
    runner.recover(after_three_rounds, in_first_round)
    runner.drain(undecided)
    for scenario in ("forbidden", "risk_hold", "reject"):
        runner.drain(runner.deliver(runner.new_deposit(scenario)))
    runner.restart()
    runner.injector.forget_keys()
    for tracked in runner.transcript.deposits:
        runner.play(tracked, "credit")
        runner.call("handle", tracked)
        runner.retry(tracked)


def rejections(runner: "Runner", first: TrackedDeposit) -> None:
    runner.needs("rejected")
    runner.recover(runner.deliver(first))
    for scenario in ("credit", "risk_hold", "reject"):
        runner.drain(runner.deliver(runner.new_deposit(scenario)))


def exact_amounts(runner: "Runner", first: TrackedDeposit) -> None:
    runner.needs("amount")
    runner.drain(runner.deliver(first))
    for asset, amount in [("USDC", "1234.567891"), ("ETH", "10.123456789012345678")]:
        for scenario in ("credit", "unavailable"):
            tracked = runner.new_deposit(scenario, optional=True, asset=asset, amount=amount)
            runner.recover(runner.deliver(tracked))


def blind_spots(runner: "Runner", first: TrackedDeposit) -> None:
    runner.needs("blind_spots")
    runner.drain(runner.deliver(first))
    runner.drain(runner.deliver(runner.new_deposit("credit")))
    tracked = runner.deliver(runner.new_deposit("unavailable"))
    runner.ask_again(tracked, "coverage_blind_spot")
    runner.recover(tracked)
