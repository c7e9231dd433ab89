"""Stories in which workers overlap or die."""

from typing import TYPE_CHECKING

from ..transcript import Crash, Interruption, TrackedDeposit

if TYPE_CHECKING:
    from ..injector import Moment
    from ..runner import Runner


def two_workers(runner: "Runner", first: TrackedDeposit) -> None:
    runner.drain(runner.deliver(first))
    if not runner.sees_credit_from_second_thread(first):
        runner.skip(
            "credits(deposit) on a second thread doesn't see a credit just posted: "
            "to check races, use a database that commits, with a connection for each thread"
        )
    answers = [("credit", "credit"), ("unavailable", "credit"), ("credit", "unavailable")]
    pairings = [("handle", "handle", False)]
    if "redrive" in runner.hooks:
        pairings += [("handle", "redrive", False), ("handle", "redrive", True)]
        pairings += [("redrive", "handle", True), ("redrive", "redrive", True)]
    for hook, second_hook, held in pairings:
        for withheld, second in answers:
            tracked = runner.new_deposit("unavailable")
            if held:
                runner.deliver(tracked)
            runner.play(tracked, withheld)
            runner.race((hook, tracked), (second_hook, tracked), second)
            runner.recover(tracked)
            runner.call("handle", tracked)
    # Two deposits at once must not swap their answers.
    for withheld, second in [("credit", "risk_hold"), ("risk_hold", "credit")]:
        one = runner.new_deposit(withheld)
        other = runner.new_deposit(second)
        runner.race(("handle", one), ("handle", other), second)
        runner.drain(one, other)
    # Nothing may be posted while the answer is awaited, even if it is taken back.
    tracked = runner.new_deposit("reject")
    runner.race(("handle", tracked), ("credits", tracked), "reject")
    runner.drain(tracked)


def crash(runner: "Runner", first: TrackedDeposit) -> None:
    runner.drain(runner.deliver(first))

    def crash_in(
        hook: str, when: "Moment", answer: str, error: type[BaseException] = Crash
    ) -> TrackedDeposit:
        tracked = runner.new_deposit(answer if hook == "handle" else "unavailable")
        if hook == "redrive":
            runner.deliver(tracked)
        with runner.crashing(tracked, when, error):
            if hook == "redrive":
                runner.ask_again(tracked, answer)
            else:
                runner.call("handle", tracked)
        return tracked

    moments: tuple[Moment, ...] = ("before", "after")
    hooks = ("handle", "redrive") if "redrive" in runner.hooks else ("handle",)
    for answer in ("credit", "reject"):
        for hook in hooks:
            for when in moments:
                runner.drain(crash_in(hook, when, answer))
    for hook in hooks:  # These follow a REJECT, so a ledger may hand them to a person.
        runner.drain(crash_in(hook, "before", "risk_hold", Interruption))
    if not any(tracked.crashes for tracked in runner.transcript.deposits):
        runner.skip("to check crashes, build the ledger on drill.client() or drill.async_client()")
    runner.injector.move_clock(days=1)  # Let any claim of a dead worker expire.
    for tracked in runner.transcript.deposits:
        runner.retry(tracked)
        runner.call("handle", tracked)
