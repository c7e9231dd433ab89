from tests.gate.suite.test_databases import *  # noqa: F403
