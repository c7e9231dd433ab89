"""A screening service whose answers a test scripts, and which notes each request."""

import json
import time
from contextlib import contextmanager
from types import SimpleNamespace

from tests.support.wire import response, serve


def credit(ref):
    return response({"verdict": "CREDIT", "deposit_ref": ref})


def status(code, **headers):
    return response({"error": "no"}, code, **headers)


@contextmanager
def screening(answer=credit):
    """`answer(ref)` gives the response's bytes, or None to lose it. A test may replace it."""

    def script(peer):
        while peer.request():
            ref = json.loads(peer.body)["deposit_ref"]
            service.refs.append(ref)
            service.times.append(time.monotonic())
            service.headers = peer.headers
            if (reply := service.answer(ref)) is None:
                return
            peer.send(reply)

    with serve(script) as server:
        service = SimpleNamespace(url=server.url, api_key="key", answer=answer, refs=[], times=[])
        yield service
