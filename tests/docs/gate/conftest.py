import sys
from types import ModuleType

import pytest

from tests.support.docs import blocks


@pytest.fixture
def myledger(docs_environment, database_url, monkeypatch):
    """The ledger that the gate's first page builds, with its tables, ready to be imported."""
    monkeypatch.setenv("DATABASE_URL", database_url)
    module = ModuleType("__main__")
    exec(blocks("docs/gate/README.md", "python")[0], vars(module))
    monkeypatch.setitem(sys.modules, "myledger", module)
    yield module
    module.client.close()
    module.engine.dispose()
