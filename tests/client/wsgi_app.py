"""An application for uWSGI and gunicorn to load before they fork. `test_servers.py` configures it.

GET /REF decides that deposit. GET /REF?busy then blocks its whole worker for a moment, as a
slow query does, so that another worker is first to any socket that they share.
"""

import json
import os
from time import sleep as block  # Bound before gevent can patch it.

SETTINGS = json.loads(os.environ["APP_SETTINGS"])

if SETTINGS["patch_at_import"]:
    from gevent import monkey

    monkey.patch_all()

import ssl  # noqa: E402

import certifi  # noqa: E402

from foreshock import Client, Deposit  # noqa: E402

certifi.where = lambda: SETTINGS["ca_file"]  # So that the default context trusts the service.


def connect():
    context = (
        ssl.create_default_context(cafile=certifi.where()) if SETTINGS["own_context"] else None
    )
    return Client(SETTINGS["url"], "key", ssl_context=context, timeout=15)


shared = connect()
if SETTINGS["call_at_import"]:
    assert shared.decide(Deposit(f"import@{os.getpid()}")).cause is None
    block(0.5)  # Forking from C is only safe while other threads are at rest.


def application(environ, start_response):
    if environ["QUERY_STRING"] == "busy":
        import gevent

        gevent.spawn_later(0.1, block, 1)
    client = connect() if SETTINGS["client_per_request"] else shared
    decision = client.decide(Deposit(f"{environ['PATH_INFO'][1:]}@{os.getpid()}"))
    body = json.dumps(decision.to_dict()).encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
