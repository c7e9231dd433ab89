"""Whether the screening service takes the API key, for the readiness of `foreshock serve`."""

import threading

from .._client import Client
from .._decision import Decision
from .._deposit import Deposit

RECHECK_SECONDS = 5.0

# Always the same ref, so the service screens it once and then replays its answer.
_PROBE = Deposit("foreshock-readiness")
_KEY_REFUSED = (401, 403)
_KEY_ACCEPTED = (200, 400, 409, 422)


class ApiKeyMonitor:
    """Learns from real calls, since the service has no request that only checks a key."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.is_refused = False

    def decide(self, deposit: Deposit, round: int = 0) -> Decision:
        decision = self._client.decide(deposit, round=round)
        # A replayed refusal is about an earlier request. An outage says nothing of the key.
        if decision.status_code in _KEY_REFUSED and not decision.replayed:
            self.is_refused = True
        elif decision.status_code in _KEY_ACCEPTED:
            self.is_refused = False
        return decision

    def keep_rechecking(self, closed: threading.Event) -> None:
        """Test a refused API key until it works, since an unready provider gets no real calls."""
        while not closed.wait(RECHECK_SECONDS):
            if self.is_refused:
                self.decide(_PROBE)
