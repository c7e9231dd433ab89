BEFORE = """
from types import SimpleNamespace
from tests.invocations.stand_in import KEY as api_key, StandIn
from tests.support.wire import serve
service = StandIn()
service.next, base_url = "failed", serve(service).__enter__().url
order = SimpleNamespace(id=17, attempt=1, save=lambda: setattr(service, "next", "succeeded"))
"""
AFTER = """
def test_it():
    assert (service.runs, invocation.result) == (["failed", "succeeded"], {"days": 8})
"""


def test_the_examples_run(run_python_blocks):
    run_python_blocks("docs/other/invocations.md", BEFORE, AFTER)
