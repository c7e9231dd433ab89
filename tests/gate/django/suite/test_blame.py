from tests.gate.suite.test_blame import *  # noqa: F403
