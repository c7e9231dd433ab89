"""The drill's stories. A story only makes things happen, and `oracle.py` judges the results.

Each story gets the runner and its first deposit. pytest imports this package with or without the
`testing` extra, so it imports nothing that needs one.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs

from ..transcript import TrackedDeposit
from . import answers, deposits, optional, workers

if TYPE_CHECKING:
    from ..runner import Runner


@attrs.frozen
class Story:
    """`first_scenario` is what the first deposit meets. `times_out` is whether any call hangs."""

    steps: Callable[["Runner", TrackedDeposit], None]
    first_scenario: str
    times_out: bool = False


STORIES = {
    story.steps.__name__: story
    for story in (
        Story(answers.second_answer, "unavailable", times_out=True),
        Story(answers.final_is_final, "risk_hold"),
        Story(answers.three_rounds, "screening_degraded"),
        Story(deposits.neighbours, "credit"),
        Story(deposits.lookalikes, "credit"),
        Story(deposits.all_sorts, "unavailable", times_out=True),
        Story(deposits.no_sender, "credit"),
        Story(answers.long_outage, "reset"),
        Story(answers.mixed_backlog, "rate_limited"),
        Story(workers.two_workers, "credit"),
        Story(workers.crash, "credit"),
        Story(optional.due_times, "budget_exhausted"),
        Story(optional.restart, "credit"),
        Story(optional.rejections, "forbidden"),
        Story(optional.exact_amounts, "credit"),
        Story(optional.blind_spots, "degraded_credit"),
    )
}
