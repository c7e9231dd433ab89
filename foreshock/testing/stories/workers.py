"""Stories in which workers overlap or die."""

from typing import TYPE_CHECKING

from ..trail import Crash, Interruption, Track

if TYPE_CHECKING:
    from ..stage import Stage


def two_workers(stage: "Stage", first: Track) -> None:
    stage.settle(stage.deliver(first))
    if not stage.sees_credit_from_second_thread(first):
        stage.skip(
            "credits(deposit) on a second thread doesn't see a credit just posted: "
            "to check races, use a database that commits, with a connection for each thread"
        )
    answers = [("credit", "credit"), ("unavailable", "credit"), ("credit", "unavailable")]
    pairings = [("handle", "handle", False)]
    if "redrive" in stage.hooks:
        pairings += [("handle", "redrive", False), ("handle", "redrive", True)]
        pairings += [("redrive", "handle", True), ("redrive", "redrive", True)]
    for hook, second_hook, held in pairings:
        for withheld, second in answers:
            track = stage.deposit("unavailable")
            if held:
                stage.deliver(track)
            stage.play(track, withheld)
            stage.race((hook, track), (second_hook, track), second)
            stage.recover(track)
            stage.call("handle", track)
    # Two deposits at once must not swap their answers.
    for withheld, second in [("credit", "risk_hold"), ("risk_hold", "credit")]:
        one, other = stage.deposit(withheld), stage.deposit(second)
        stage.race(("handle", one), ("handle", other), second)
        stage.settle(one, other)
    # Nothing may be posted while the answer is awaited, even if it is taken back.
    track = stage.deposit("reject")
    stage.race(("handle", track), ("credits", track), "reject")
    stage.settle(track)


def crash(stage: "Stage", first: Track) -> None:
    stage.settle(stage.deliver(first))

    def crash_in(hook: str, when: str, answer: str, error: type[BaseException] = Crash) -> Track:
        track = stage.deposit(answer if hook == "handle" else "unavailable")
        if hook == "redrive":
            stage.deliver(track)
        with stage.crashing(track, when, error):
            if hook == "redrive":
                stage.ask_again(track, answer)
            else:
                stage.call("handle", track)
        return track

    hooks = ("handle", "redrive") if "redrive" in stage.hooks else ("handle",)
    for answer in ("credit", "reject"):
        for hook in hooks:
            for when in ("before", "after"):
                stage.settle(crash_in(hook, when, answer))
    for hook in hooks:  # After a REJECT, so a ledger may set these aside for a person.
        stage.settle(crash_in(hook, "before", "risk_hold", Interruption))
    if not any(track.crashes for track in stage.trail.tracks):
        stage.skip("to check crashes, build the ledger on drill.client() or drill.async_client()")
    stage.scene.move_clock(days=1)  # For whatever tidies up after dead workers.
    for track in stage.trail.tracks:
        stage.retry(track)
        stage.call("handle", track)
