"""The client of a metered data service."""

import re
import ssl
import weakref
from collections.abc import Mapping
from typing import Any, NoReturn, Self

from .. import _clock
from .._errors import BadValue, hides_secrets, wrong_type
from .._http.endpoint import Endpoint
from .._http.lanes import Lanes
from .._http.messages import Failure, Response
from .._request_body import copy_json, encode_request
from .invocation import Invocation, Retry
from .reading import MAX_BODY, read_invocation

_ID = re.compile(r"[A-Za-z0-9._:-]{1,128}")
_PATH = re.compile(r"(/(?!\.\.?(/|$))[A-Za-z0-9._~:@%+-]+)+/?")
_HEALTH_TIMEOUT = 5.0  # No data source is called, so the long timeout would only hide an outage.


class Caller:
    """A client of a data service that charges for each call, and runs each invocation id once.

    Make one and share it: it is safe across threads and forks. The arguments mean the same as
    those of `foreshock.Client`, and a bad one raises ValueError or TypeError.

    Keep `timeout` above 90 seconds. A data source may take 60, and hanging up before it has
    answered loses a result that was paid for.
    """

    @hides_secrets
    def __init__(
        self,
        base_url: str,
        api_key: str,
        *,
        timeout: float = 95.0,
        ssl_context: ssl.SSLContext | None = None,
        proxy: str | None = None,
        auth_header: str | None = None,
    ) -> None:
        self._endpoint = Endpoint(
            base_url,
            api_key,
            timeout=timeout,
            ssl_context=ssl_context,
            proxy=proxy,
            auth_header=auth_header,
        )
        self._lanes = Lanes(self._endpoint.transport, MAX_BODY)
        # Close when collected, but not at exit: the application's exit hooks may still make calls.
        weakref.finalize(self, self._lanes.close).atexit = False

    def invoke(self, path: str, params: Mapping[str, Any], *, invocation_id: str) -> Invocation:
        """Post `params` to `path` once, and return an Invocation within the timeout.

        A fault of the network or the service doesn't raise. The Invocation's `retry` says whether
        to call again, and under which id. Store `invocation_id` before the call, so that a program
        that crashes sends the same id again, and doesn't pay twice.

        Before anything is sent, this raises ValueError or TypeError for a bad path, id or
        `params`, or a body over 64 KiB. It raises RuntimeError if the caller is closed.
        """
        if self._lanes.closed:  # Returning SAME_ID would keep a retry loop going for ever.
            raise RuntimeError("the Caller is closed")
        if not isinstance(invocation_id, str) or not _ID.fullmatch(invocation_id):
            raise BadValue("invocation_id", "must be 1 to 128 characters from A-Z a-z 0-9 . _ : -")
        if not isinstance(path, str) or not _PATH.fullmatch(path):
            raise BadValue("path", "must be like /v1/public-holiday/query, with no host or query")
        if not isinstance(params, Mapping):
            raise wrong_type("params", "a mapping", params)
        if "invocation_id" in params:
            raise BadValue("params", "must not hold invocation_id: pass it as its own argument")
        body = encode_request(copy_json("params", params) | {"invocation_id": invocation_id})
        request = self._endpoint.post(self._endpoint.url(path), body)
        result = self._lanes.send_once(request, _clock.now() + self._endpoint.timeout)
        if isinstance(result, Failure):
            detail = f"No response ({result.kind}): {result.describe(self._endpoint.redact)}"
            return Invocation(retry=Retry.SAME_ID, detail=detail)
        # `redact_key` leaves a short key alone, since it could match the paid data by chance.
        return read_invocation(
            result, invocation_id, self._endpoint.redact, redact_result=self._endpoint.redact_key
        )

    def live(self) -> bool:
        """Return whether the service's process answers.

        This takes 5 seconds at most, and sends no API key. Any fault gives False.
        """
        return self._is_healthy("/health/live")

    def ready(self) -> bool:
        """Return whether the service's configuration and database are usable.

        This takes 5 seconds at most, and sends no API key. Any fault gives False.
        """
        return self._is_healthy("/health/ready")

    def close(self) -> None:
        """End the caller's threads, once the requests that are under way have finished.

        After this, `invoke()` raises RuntimeError. The end of a `with` block calls it.
        """
        self._lanes.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        # pickle and copy both call this. A copy would be closed when the original is collected.
        raise TypeError("a Caller can't be pickled or copied: make one caller in each process")

    def _is_healthy(self, path: str) -> bool:
        request = self._endpoint.get(self._endpoint.url(path))
        deadline = _clock.now() + min(self._endpoint.timeout, _HEALTH_TIMEOUT)
        result = self._lanes.send_once(request, deadline)
        return isinstance(result, Response) and 200 <= result.status < 300
