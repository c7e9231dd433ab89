"""Stories that each need an optional hook."""

from typing import TYPE_CHECKING

from ..trail import Track

if TYPE_CHECKING:
    from ..stage import Stage


def due_times(stage: "Stage", first: Track) -> None:
    if "sweep" not in stage.hooks:
        stage.skip(
            "if due times are on the database's clock, as the gate's are, leave this skipped; "
            "otherwise give run() the hook `sweep`"
        )
    stage.deliver(first)
    # For a spent budget, the SDK names a wait of about an hour. A hand-written client chooses.
    not_yet, at_last = (10, 120) if stage.scene.clients else (0, 24 * 60)

    def falls_due(track: Track, answer: str) -> None:
        stage.play(track, answer)
        tries = track.tries
        for minutes in (5, 60, at_last):
            stage.scene.move_clock(minutes=minutes)
            if track.unacknowledged:
                stage.call("handle", track)
            stage.call("sweep", track)
            if track.tries > tries:
                return
        stage.oracle.fail_late(track)

    def waits_for_its_time(track: Track) -> None:
        asked = len(track.requests)
        stage.call("sweep", track)
        if not_yet:
            stage.scene.move_clock(minutes=not_yet)
            stage.call("sweep", track)
        stage.oracle.check_not_early(track, since=asked)
        falls_due(track, "credit")

    waits_for_its_time(first)
    held = stage.deliver(stage.deposit("unavailable"))
    falls_due(held, "unavailable")
    falls_due(held, "budget_exhausted")
    waits_for_its_time(held)
    if stage.scene.clients:  # The real sweeper must find what a dead worker left behind.
        new = stage.deposit("credit")
        with stage.crashing(new, "before"):
            stage.call("handle", new)
        if not new.requests:
            falls_due(new, "credit")
        held = stage.deliver(stage.deposit("unavailable"))
        with stage.crashing(held, "before"):
            falls_due(held, "credit")
        if not any(request.got_credit for request in held.requests):
            falls_due(held, "credit")
    for answer in ("risk_hold", "reject"):
        falls_due(stage.deliver(stage.deposit("unavailable")), answer)
    for track in stage.trail.tracks:
        stage.play(track, "credit")
    for scenario in ("forbidden", "unknown_verdict", "unavailable"):  # Time mustn't release these.
        stage.deliver(stage.deposit(scenario, optional=True))
    stage.scene.move_clock(days=35)
    stage.scene.forget_keys()
    for track in stage.trail.tracks:
        stage.call("sweep", track)
    stage.expect_outcome(*stage.trail.tracks)


def restart(stage: "Stage", first: Track) -> None:
    stage.needs("restart", "redrive")
    stage.settle(stage.deliver(first), stage.deliver(stage.deposit("degraded_credit")))
    after_three_rounds = stage.deliver(stage.deposit("screening_degraded"))
    stage.ask_again(after_three_rounds, "list_stale")
    stage.ask_again(after_three_rounds, "decision_timeout")
    in_first_round = stage.deposit("unavailable")
    stage.call("handle", in_first_round)
    undecided = stage.deposit("credit")
    with stage.crashing(undecided, "before"):
        stage.call("handle", undecided)
    stage.restart()
    stage.recover(after_three_rounds, in_first_round)
    stage.settle(undecided)
    for scenario in ("forbidden", "risk_hold", "reject"):
        stage.settle(stage.deliver(stage.deposit(scenario)))
    stage.restart()
    stage.scene.forget_keys()
    for track in stage.trail.tracks:
        stage.play(track, "credit")
        stage.call("handle", track)
        stage.retry(track)


def rejections(stage: "Stage", first: Track) -> None:
    stage.needs("rejected")
    stage.recover(stage.deliver(first))
    for scenario in ("credit", "risk_hold", "reject"):
        stage.settle(stage.deliver(stage.deposit(scenario)))


def exact_amounts(stage: "Stage", first: Track) -> None:
    stage.needs("amount")
    stage.settle(stage.deliver(first))
    for asset, amount in [("USDC", "1234.567891"), ("ETH", "10.123456789012345678")]:
        for scenario in ("credit", "unavailable"):
            track = stage.deposit(scenario, optional=True, asset=asset, amount=amount)
            stage.recover(stage.deliver(track))


def blind_spots(stage: "Stage", first: Track) -> None:
    stage.needs("blind_spots")
    stage.settle(stage.deliver(first))
    stage.settle(stage.deliver(stage.deposit("credit")))
    track = stage.deliver(stage.deposit("unavailable"))
    stage.ask_again(track, "coverage_blind_spot")
    stage.recover(track)
