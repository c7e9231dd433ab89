"""What the drill does to a ledger. Stories only act: `oracle.py` judges.

Each story gets the stage and its first deposit. pytest imports this module with or without the
`testing` extra, so it imports nothing that needs one.
"""

import secrets
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import attrs

from .._decision import Cause, Verdict
from .matrix import MATRIX, Fault
from .trail import Track

if TYPE_CHECKING:
    from .stage import Stage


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
    stage.needs("redrive")
    # A drip gives the same decision as `hang`, and each would cost another timeout.
    drips = (Fault.DRIP_HEADERS, Fault.DRIP_BODY)
    answers = [s for s in MATRIX if not s.before_request and s.fault not in drips]
    after_degraded = {"unavailable", "lost_response", "unknown_verdict", "forbidden", "risk_hold"}
    cases = [("unavailable", answer) for answer in answers]
    cases += [("list_stale", s) for s in answers if s.name in {*after_degraded, "reject"}]
    # Holds that stay come last, so that they can't fill the batch of a sweeper.
    cases.sort(key=lambda case: (case[1].verdict is Verdict.REJECT, not case[1].transient))
    for number, (held_by, answer) in enumerate(cases):
        track = stage.deliver(stage.deposit(held_by) if number else first)
        stage.ask_again(track, answer.name)
        stage.recover(track)


def final_is_final(stage: "Stage", first: Track) -> None:
    verdicts = ("risk_hold", "degraded_reject", "degraded_hold", "unknown_reason_hold", "credit")
    tracks = [first, *map(stage.deposit, verdicts)]
    for track in reversed(tracks):
        stage.deliver(track)
    for verdict in ("credit", "risk_hold", "reject"):  # The same, where a sweep got the verdict.
        tracks.append(stage.deliver(stage.deposit("unavailable", optional=True)))
        stage.ask_again(tracks[-1], verdict)
    for days in (35, 400):
        stage.scene.move_clock(days=days)
        stage.scene.forget_keys()
        for track in tracks:
            stage.play(track, "credit")
        for track in tracks:
            stage.retry(track)
            stage.call("handle", track)
            stage.retry(track)


def three_rounds(stage: "Stage", first: Track) -> None:
    stage.deliver(first)
    stage.ask_again(first, "list_stale")
    stage.ask_again(first, "decision_timeout")
    stage.recover(first)
    stage.needs("redrive")


def neighbours(stage: "Stage", first: Track) -> None:
    def transfer(scenario: str, **fields: Any) -> Track:
        fields |= {"tx_hash": first.deposit.tx_hash, "from_address": first.deposit.from_address}
        index = len(stage.trail.tracks)
        return stage.deliver(stage.deposit(scenario, transfer_index=index, **fields))

    clean = [stage.deliver(first), transfer("credit", amount=first.deposit.amount)]
    clean += [transfer("credit") for _ in range(10)]
    stage.settle(*clean)
    stage.recover(transfer("unavailable"))
    stage.recover(transfer("screening_degraded"))
    # From here on, a careful ledger may stop trusting the sender.
    scenarios = ("reset", "list_stale", "credit", "risk_hold", "credit", "reject", "credit")
    rest = [transfer(scenario, optional=True) for scenario in scenarios]
    stage.settle(*rest)
    stage.recover(*rest)


def all_sorts(stage: "Stage", first: Track) -> None:
    stage.recover(stage.deliver(first))
    for sort in _SORTS:
        for scenario in ("unavailable", "screening_degraded"):
            track = stage.deliver(stage.deposit(scenario, optional=True, **sort()))
            if scenario == "unavailable":
                stage.ask_again(track, "reset")
            stage.recover(track)
    for sort in _SORTS:
        for scenario in ("credit", "risk_hold", "reject"):
            stage.deliver(stage.deposit(scenario, optional=True, **sort()))
    stage.recover(stage.deliver(stage.deposit("hang", optional=True, amount="0.50")))


def long_outage(stage: "Stage", first: Track) -> None:
    outages = [
        (first, ["reset"] * 15 + ["unavailable"] * 15),
        (stage.deposit("screening_degraded"), ["screening_degraded"] * 30),
    ]
    for track, scenarios in outages:
        stage.deliver(track)
        track.may_hold = True  # It may go to a person.
        for number, scenario in enumerate(scenarios):
            if number >= 8:  # Until then the clock stands, and the client backs off.
                stage.scene.move_clock(days=30)
                stage.play(track, scenario)
            stage.retry(track)
        stage.recover(track)
    stage.needs("redrive")


def mixed_backlog(stage: "Stage", first: Track) -> None:
    stage.needs("redrive")
    stage.deliver(first)
    first.may_hold = True  # It meets every sweep below, so it may go to a person.
    answers = ("credit", "risk_hold", "degraded_credit", "credit", "credit", "reject")
    backlog = [stage.deposit(held_by) for held_by in ("list_stale", "unavailable") * 3]
    for track in backlog:
        stage.call("handle", track)
    for track, answer in zip(backlog, answers, strict=True):
        stage.play(track, answer)
    stage.settle(first, *backlog)
    stage.recover(first)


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
    if not stage.scene.clients:
        stage.skip("to check crashes, build the ledger on drill.client() or drill.async_client()")
    stage.settle(stage.deliver(first))
    for answer in ("credit", "reject"):
        for hook in ("handle", "redrive") if "redrive" in stage.hooks else ("handle",):
            tracks = []
            for when in ("before", "after"):
                tracks.append(track := stage.deposit(answer if hook == "handle" else "unavailable"))
                if hook == "redrive":
                    stage.play(stage.deliver(track), answer)
                stage.crash(hook, track, when)
            stage.settle(*tracks)
    stage.scene.move_clock(days=1)  # For whatever tidies up after dead workers.
    for track in stage.trail.tracks:
        stage.retry(track)
        stage.call("handle", track)


def due_times(stage: "Stage", first: Track) -> None:
    stage.needs("sweep")
    # The drill's client names a wait of about an hour. A hand-written one chooses its own.
    not_yet, by_then = (10, (1, 1, 1)) if stage.scene.clients else (0, (1, 1, 24))

    def sweep_until_asked(track: Track) -> None:
        asked = len(track.requests)
        for hours in by_then:
            stage.scene.move_clock(hours=hours, minutes=1)
            stage.call("handle" if track.unacknowledged else "sweep", track)
            if len(track.requests) > asked:
                return
        stage.oracle.fail_late(track)

    stage.deliver(first)
    for answer in ("budget_exhausted", "credit"):
        asked = len(first.requests)
        stage.play(first, answer)
        stage.call("sweep", first)
        if not_yet:
            stage.scene.move_clock(minutes=not_yet)
            stage.call("sweep", first)
        stage.oracle.check_not_early(first, since=asked)
        sweep_until_asked(first)
    tracks = [first]
    for answer in ("credit", "risk_hold", "reject"):
        tracks.append(track := stage.deliver(stage.deposit("unavailable")))
        for scenario in ("unavailable", answer):
            stage.play(track, scenario)
            sweep_until_asked(track)
    stage.scene.move_clock(days=35)
    stage.scene.forget_keys()
    for track in tracks:
        stage.play(track, "credit")
    for track in tracks:
        stage.call("sweep", track)
    stage.expect_outcome(*tracks)


def restart(stage: "Stage", first: Track) -> None:
    stage.needs("restart", "redrive")
    settled = [first, *map(stage.deposit, ("degraded_credit", "risk_hold", "reject"))]
    stage.settle(*map(stage.deliver, settled))
    in_round_three = stage.deliver(stage.deposit("screening_degraded"))
    stage.ask_again(in_round_three, "list_stale")
    stage.ask_again(in_round_three, "decision_timeout")
    in_round_zero = stage.deposit("unavailable")
    stage.call("handle", in_round_zero)
    stage.restart()
    stage.recover(in_round_three, in_round_zero)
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
    for asset, amount in [("USDC", "1234.567891"), ("ETH", "0.123456789012345678")]:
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


def _base58(prefix: str) -> str:
    return prefix + "".join(secrets.choice("abcdefghjkmnpqABCDEFGHJKMNPQ2345") for _ in range(33))


def _on(network: str, prefix: str, **fields: str) -> dict[str, str]:
    addresses = {"from_address": _base58(prefix), "to_address": _base58(prefix)}
    return {"network": network, "tx_hash": secrets.token_hex(32), **addresses, **fields}


_SORTS: tuple[Callable[[], dict[str, Any]], ...] = (
    lambda: {"amount": "0.000001"},
    lambda: {"amount": "1000000"},
    lambda: {"asset": "ETH", "amount": "1.123456789012345678"},
    lambda: {"network": "polygon", "asset": "DAI", "amount": "5"},
    lambda: _on("tron", "T", asset="USDT", amount="99.5"),
    lambda: _on("bitcoin", "1", asset="BTC", amount="0.01234567"),
    lambda: _on("xrp", "r", asset="XRP", amount="20000", memo="104729"),
)


@attrs.frozen
class Story:
    """`opens_with` is the first deposit's scenario. A story that `stalls` meets a timeout."""

    act: Callable[["Stage", Track], None]
    opens_with: str
    stalls: bool = False


STORIES = {
    story.act.__name__: story
    for story in (
        Story(second_answer, "unavailable", stalls=True),
        Story(final_is_final, "reject"),
        Story(three_rounds, "screening_degraded"),
        Story(neighbours, "credit"),
        Story(all_sorts, "unavailable", stalls=True),
        Story(long_outage, "reset"),
        Story(mixed_backlog, "internal_error"),
        Story(two_workers, "credit"),
        Story(crash, "credit"),
        Story(due_times, "budget_exhausted"),
        Story(restart, "credit"),
        Story(rejections, "forbidden"),
        Story(exact_amounts, "credit"),
        Story(blind_spots, "degraded_credit"),
    )
}
