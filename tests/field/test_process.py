"""The client in the rest of a process's life: its exit, and its environment."""

import pytest

from tests.field.service import Service, pem_of
from tests.support import run_python
from tests.support.wire import tls_pair

DEFAULT_CONTEXT = """
    import os, sys, certifi
    from foreshock import Client, Deposit

    url, bundle, os.environ["SSLKEYLOGFILE"] = sys.argv[1:]
    certifi.where = lambda: bundle
    print(Client(url, "key").decide(Deposit("good")).verdict)
"""


@pytest.mark.parametrize("used", [True, False], ids=["used before", "first used at exit"])
@pytest.mark.parametrize("early", [True, False], ids=["hook first", "client first"])
def test_a_client_works_in_an_atexit_hook(service, early, used):
    source = f"""
        import atexit, sys

        def flush():
            decision = client.decide(Deposit("last"))
            print(decision.verdict, decision.cause)

        if {early}:
            atexit.register(flush)
        from foreshock import Client, Deposit
        client = Client(sys.argv[1], "key")
        if {used}:
            client.decide(Deposit("first"))
        if not {early}:
            atexit.register(flush)
    """
    assert run_python(source, service.url) == "CREDIT None"


@pytest.mark.parametrize("name", ["keys.log", "no such folder/keys.log"])
def test_sslkeylogfile_has_no_effect_on_the_default_context(tmp_path, name):
    tls, trust = tls_pair()
    bundle = tmp_path / "ca.pem"
    bundle.write_text(pem_of(trust))
    with Service(tls=tls) as service:
        printed = run_python(DEFAULT_CONTEXT, service.url, str(bundle), str(tmp_path / name))

    assert printed == "CREDIT"
    assert list(tmp_path.iterdir()) == [bundle]
