"""A fork at an awkward moment, or of an awkward kind. `test_servers.py` has the usual ones."""

import importlib.util
import json
import time

import pytest

from tests.client.service import Service, anonymous, pem_of
from tests.support import require, run_python
from tests.support.wire import response, tls_pair


@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
def test_after_a_fork_that_runs_no_hooks_each_process_has_its_own_connection(secure):
    source = """
        import ctypes, json, os, ssl, sys, time
        from foreshock import Client, Deposit

        trust = ssl.create_default_context(cadata=sys.argv[2])
        client = Client(sys.argv[1], "key", ssl_context=trust, timeout=20)
        client.decide(Deposit("parent-before"))
        time.sleep(0.5)  # Forking from C is only safe while other threads are at rest.
        pid = ctypes.PyDLL(None).fork()
        if pid:
            os.waitpid(pid, 0)
        decision = client.decide(Deposit("parent-after" if pid else "bad-child"))
        print(json.dumps([decision.verdict, decision.attempts]), flush=True)
        client.close()
        os._exit(0)
    """
    tls, trust = tls_pair()
    with Service(tls=tls if secure else None) as service:
        printed = run_python(source, service.url, pem_of(trust))

    assert list(map(json.loads, printed.splitlines())) == [["REJECT", 1], ["CREDIT", 1]]
    assert [request.connection for request in service.requests] == [0, 1, 0]


def test_a_fork_during_another_threads_first_call_leaves_a_working_child(service):
    source = """
        import os, sys, threading
        from foreshock import Client, Deposit

        client = Client(sys.argv[1], "key", timeout=20)
        ready, forked = threading.Event(), threading.Event()

        def stop_in_the_middle_of_an_import(event, args):
            if event == "exec" and threading.current_thread().name.startswith("foreshock"):
                if not ready.is_set():
                    ready.set()
                    forked.wait()

        sys.addaudithook(stop_in_the_middle_of_an_import)
        threading.Thread(target=lambda: (client.decide(Deposit("first")), ready.set())).start()
        ready.wait()
        if not os.fork():
            decision = client.decide(Deposit("child"))
            print(decision.verdict, decision.cause, flush=True)
            os._exit(0)
        forked.set()
        os.wait()
    """
    assert run_python(source, service.url) == "CREDIT None"


def test_a_greenlet_that_lives_on_in_a_child_takes_no_answer_of_the_parents(service):
    source = """
        from gevent import monkey

        monkey.patch_all()
        import os, sys, gevent
        from foreshock import Client, Deposit

        read, wait = monkey.get_original("os", ["read", "wait"])  # These stop every greenlet.
        client = Client(sys.argv[1], "key", timeout=20, max_attempts=1)
        in_flight = gevent.spawn(client.decide, Deposit("bad"))
        gevent.sleep(0.3)
        childs_turn, parent_is_done = os.pipe()
        if not os.fork():
            read(childs_turn, 1)
            print(in_flight.get().verdict, flush=True)
            os._exit(0)
        in_flight.get()
        gevent.spawn(client.decide, Deposit("good"))
        gevent.sleep(0.05)
        os.write(parent_is_done, b"x")
        wait()
    """

    def answer(request):
        time.sleep(0.5 if request.ref == "bad" else 0.2)
        return response({}, 400) if request.ref == "bad" else anonymous(request)

    require(importlib.util.find_spec("gevent"), "no gevent: run `pip install --group servers`")
    service.answer = answer

    assert run_python(source, service.url) == "HOLD"
