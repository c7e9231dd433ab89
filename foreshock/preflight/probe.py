"""Sends the preflight's deposits, and stops when the service does."""

import re
import secrets
import time
from collections.abc import Callable

from .._client import Client
from .._decision import Cause, NextStep
from .answers import Answer
from .samples import Sample

# A test key often allows only a few requests a second. That is worth a short wait.
LONGEST_WAIT_AFTER_A_429 = 3.0


class Outage(Exception):
    """The service has stopped answering, so nothing more is sent."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer


class Probe:
    """Sends each sample, keeps the answers, and raises Outage after two failures in a row."""

    def __init__(self, client: Client, on_answer: Callable[[], object]) -> None:
        self.client = client
        self.answers: list[Answer] = []
        self._on_answer = on_answer
        self._failures: list[Answer] = []

    def ask(
        self,
        sample: Sample,
        ref: str | None = None,
        round: int = 0,
        other_client: Client | None = None,
    ) -> Answer:
        """Decide a deposit, under a new ref unless one is given.

        `other_client` has another API key. It can't redact the real key from a response, so its
        answer is left out of `answers`.
        """
        # One failure may be about that one request. Two in a row are about the service.
        if len(self._failures) >= 2:
            raise Outage(self._failures[0])
        client = other_client or self.client
        deposit = sample.deposit(ref or new_ref(sample.ref))
        decision = client.decide(deposit, round=round)
        # A saved 429 is an ALERT. It has a retry_after too, but would only be replayed.
        is_limited = decision.cause is Cause.RATE_LIMITED and decision.next_step is NextStep.RETRY
        wait = decision.retry_after or 0.0
        if is_limited and 0 < wait <= LONGEST_WAIT_AFTER_A_429:
            time.sleep(wait)
            decision = client.decide(deposit, round=round)
        answer = Answer(sample, decision)
        failed = decision.next_step is NextStep.RETRY and not answer.refused
        self._failures = [*self._failures, answer] if failed else []
        if other_client is None:
            self.answers.append(answer)
        self._on_answer()
        return answer


def new_ref(model: str) -> str:
    """Make an unused ref with the length, punctuation and capital letters of `model`.

    A service that would refuse or change the ledger's refs then does the same to this one. The
    ref is longer than a short model, since it needs room for its random part.
    """
    start = f"preflight-{secrets.token_hex(8)}"
    unusual = "".join(dict.fromkeys(re.findall("[^a-z0-9]", model)))
    # End as the model does. A service may trim a space from the end, but not from the middle.
    return start + (unusual + model[-1]).rjust(len(model) - len(start), "0")
