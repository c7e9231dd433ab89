"""What the drill does to a ledger. Stories only act: `oracle.py` judges.

Each story gets the stage and its first deposit. pytest imports this package with or without the
`testing` extra, so it imports nothing that needs one.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs

from ..trail import Track
from . import answers, deposits, optional, workers

if TYPE_CHECKING:
    from ..stage import Stage


@attrs.frozen
class Story:
    """`opens_with` is the first deposit's scenario. A story that `stalls` meets a timeout."""

    act: Callable[["Stage", Track], None]
    opens_with: str
    stalls: bool = False


STORIES = {
    story.act.__name__: story
    for story in (
        Story(answers.second_answer, "unavailable", stalls=True),
        Story(answers.final_is_final, "risk_hold"),
        Story(answers.three_rounds, "screening_degraded"),
        Story(deposits.neighbours, "credit"),
        Story(deposits.lookalikes, "credit"),
        Story(deposits.all_sorts, "unavailable", stalls=True),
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
