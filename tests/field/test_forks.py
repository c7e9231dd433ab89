"""A fork at an awkward moment, or of an awkward kind. `test_servers.py` has the usual ones."""

import json

import pytest

from tests.field.service import Service, pem_of
from tests.support import run_python
from tests.support.wire import tls_pair


@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
def test_after_a_fork_that_runs_no_hooks_each_process_has_its_own_connection(secure):
    source = """
        import ctypes, json, os, ssl, sys, time
        from foreshock import Client, Deposit

        trust = ssl.create_default_context(cadata=sys.argv[2])
        client = Client(sys.argv[1], "key", ssl_context=trust, timeout=3)
        client.decide(Deposit("parent-before"))
        time.sleep(0.1)  # Forking from C is only safe while other threads are at rest.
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
