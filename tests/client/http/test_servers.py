"""A client that was made before the fork, under the real uWSGI and gunicorn."""

import contextlib
import http.client
import importlib.util
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.client.service import Service, anonymous, echoing, pem_of, taking, verdict_for
from tests.support import ROOT, eventually, require
from tests.support.wire import tls_pair

pytestmark = pytest.mark.slow

APP = "tests.client.wsgi_app:application"
UWSGI = f"uwsgi --master --need-app --processes 4 --http-socket fd://{{fd}} --module {APP}"
GUNICORN = f"gunicorn --preload --workers 4 --bind fd://{{fd}} {APP}"
SETTINGS = {
    "call_at_import": True,
    "patch_at_import": False,
    "own_context": False,
    "client_per_request": False,
}
DEPLOYMENTS = {
    "uwsgi": (f"{UWSGI} --enable-threads", {}),
    "uwsgi, threads": (f"{UWSGI} --threads 4", {}),
    "uwsgi, gevent first": (f"{UWSGI} --gevent 20", {"patch_at_import": True}),
    "uwsgi, gevent after the fork": (f"{UWSGI} --gevent 20 --gevent-monkey-patch", {}),
    "gunicorn, threads": (f"{GUNICORN} --threads 4", {}),
    "gunicorn, gevent first": (f"{GUNICORN} -k gevent", {"patch_at_import": True}),
    "gunicorn, gevent after the fork": (f"{GUNICORN} -k gevent", {}),
    "gunicorn, gevent, unused client": (f"{GUNICORN} -k gevent", {"call_at_import": False}),
    "gunicorn, gevent, new clients": (f"{GUNICORN} -k gevent", {"client_per_request": True}),
}


@pytest.fixture
def deploy(tmp_path):
    """A function that starts a service and an application. It returns the service and a `get`."""
    with contextlib.ExitStack() as stack:

        def start(command, answer, *, secure=True, **settings):
            tls, trust = tls_pair()
            service = stack.enter_context(Service(answer, tls if secure else None))
            (tmp_path / "ca.pem").write_text(pem_of(trust))
            settings = SETTINGS | settings | {"url": service.url, "ca_file": f"{tmp_path}/ca.pem"}
            port = stack.enter_context(running(command, settings))
            return service, lambda path: get(port, path)

        yield start


@contextlib.contextmanager
def running(command, settings):
    name, *arguments = command.split()
    program = Path(sys.executable).with_name(name)
    found = program.exists() and importlib.util.find_spec("gevent") is not None
    require(found, f"no {name} or no gevent: run `pip install --group servers`")
    if name == "uwsgi":
        arguments += ["--virtualenv", sys.prefix]
    with socket.create_server(("127.0.0.1", 0), backlog=128) as listener:
        fd, port = listener.fileno(), listener.getsockname()[1]
        server = subprocess.Popen(
            [program, *(argument.format(fd=fd) for argument in arguments)],
            cwd=ROOT,
            env=os.environ | {"APP_SETTINGS": json.dumps(settings)},
            stdin=subprocess.DEVNULL,
            pass_fds=[fd],
            start_new_session=True,
        )
    with server:
        try:
            yield port
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def get(port, path):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as server:
        server.request("GET", f"/{path}")
        return json.load(server.getresponse())


def worker_of(ref):
    return ref.partition("@")[2]


@pytest.mark.parametrize("answer", [echoing, anonymous])
@pytest.mark.parametrize(("command", "settings"), DEPLOYMENTS.values(), ids=DEPLOYMENTS)
def test_each_worker_gets_its_own_verdicts_on_its_own_connections(
    deploy, command, settings, answer
):
    service, get = deploy(command, taking(0.02, answer), **settings)
    refs, records = [f"{'bad' if n % 2 else 'good'}-{n}" for n in range(32)], []

    def two_workers_have_served():
        with ThreadPoolExecutor(16) as threads:
            records.extend(threads.map(get, refs))
        return len({worker_of(record["deposit_ref"]) for record in records}) > 1

    eventually(two_workers_have_served)

    for record in records:
        got = record["verdict"], record["cause"], record["attempts"]
        assert got == (verdict_for(record["deposit_ref"]), None, 1), record["detail"]
    users = {(request.connection, worker_of(request.ref)) for request in service.requests}
    assert len(users) == len(dict(users)), "two processes used one connection"


@pytest.mark.parametrize("at_import", [anonymous, echoing])
@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
def test_a_worker_does_not_read_the_credit_of_a_busy_one(deploy, secure, at_import):
    def answer(request):
        if request.ref.startswith("good"):
            # The CREDIT waits until the other deposit is sent, on this connection or another.
            eventually(lambda: asked("bad") or select.select([request.peer.socket], [], [], 0)[0])
        return (at_import if request.ref.startswith("import") else anonymous)(request)

    def asked(word):
        return any(request.ref.startswith(word) for request in service.requests)

    service, get = deploy(f"{UWSGI} --gevent 20", answer, secure=secure, patch_at_import=True)
    with ThreadPoolExecutor() as threads:
        good = threads.submit(get, "good?busy")
        eventually(lambda: asked("good"))
        time.sleep(0.3)  # Until its worker is blocked.
        assert get("bad")["verdict"] == "REJECT"
        assert good.result()["verdict"] == "CREDIT"


def test_a_context_made_before_gevents_patch_is_named_in_the_detail(deploy):
    _, get = deploy(f"{GUNICORN} -k gevent", echoing, own_context=True)
    record = get("good")

    assert (record["verdict"], record["next_step"]) == ("HOLD", "ALERT")
    assert "gevent" in record["detail"]
    assert "ssl_context" in record["detail"]


def test_a_context_made_after_gevents_patch_works(deploy):
    _, get = deploy(f"{GUNICORN} -k gevent", echoing, own_context=True, patch_at_import=True)

    assert get("good")["verdict"] == "CREDIT"
