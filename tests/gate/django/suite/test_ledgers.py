from tests.gate.suite.test_ledgers import *  # noqa: F403
