"""Sends the preflight's deposits, and stops when the service does."""

import math
import re
import secrets
import time
from collections.abc import Callable

from .._client import Client
from .._decision import Cause, Decision, NextStep
from .._deposit import Deposit
from .answers import Answer
from .samples import Sample

# A test key often allows only a few requests a minute. These are seconds, for one request and
# for the whole run.
LONGEST_WAIT_AFTER_A_429 = 60.0
LONGEST_WAIT_IN_ALL = 600.0


class Outage(Exception):
    """The service has stopped answering, so nothing more is sent."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer


class Probe:
    """Sends each sample, keeps the answers, and raises Outage after two failures in a row."""

    def __init__(
        self, client: Client, on_answer: Callable[[], object], on_wait: Callable[[float], object]
    ) -> None:
        self.client = client
        self.answers: list[Answer] = []
        self.waited = 0.0
        self._on_answer = on_answer
        self._on_wait = on_wait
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
        deposit = sample.deposit(ref or new_ref(sample.ref))
        decision = self._decide(other_client or self.client, deposit, round)
        answer = Answer(sample, decision)
        failed = decision.next_step is NextStep.RETRY and not answer.refused
        self._failures = [*self._failures, answer] if failed else []
        if other_client is None:
            self.answers.append(answer)
        self._on_answer()
        return answer

    def is_still_up(self) -> bool:
        """After a failure, repeat a request that had a verdict, to see if the service is down."""
        if self._failures:
            known = next(answer for answer in self.answers if answer.has_verdict)
            again = self._decide(self.client, known.sample.deposit(known.decision.deposit_ref), 0)
            answer = Answer(known.sample, again)
            self._failures = [] if answer.has_verdict else [*self._failures, answer]
        return not self._failures

    def _decide(self, client: Client, deposit: Deposit, round: int) -> Decision:
        waited = 0.0
        while True:
            decision = client.decide(deposit, round=round)
            # A saved 429 is an ALERT. It has a retry_after too, but would only be replayed.
            if decision.cause is not Cause.RATE_LIMITED or decision.next_step is not NextStep.RETRY:
                return decision
            wait = decision.retry_after or math.inf
            is_too_long = wait > LONGEST_WAIT_AFTER_A_429 or waited >= LONGEST_WAIT_AFTER_A_429
            if is_too_long or self.waited + wait > LONGEST_WAIT_IN_ALL:
                return decision
            waited += wait
            self.waited += wait
            self._on_wait(wait)
            time.sleep(wait)


def new_ref(model: str) -> str:
    """Make an unused ref with the length, punctuation and capital letters of `model`.

    A service that would refuse or change the ledger's refs then does the same to this one. The
    ref is longer than a short model, since it needs room for its random part.
    """
    start = f"preflight-{secrets.token_hex(8)}"
    unusual = "".join(dict.fromkeys(re.findall("[^a-z0-9]", model)))
    # End as the model does. A service may trim a space from the end, but not from the middle.
    return start + (unusual + model[-1]).rjust(len(model) - len(start), "0")
