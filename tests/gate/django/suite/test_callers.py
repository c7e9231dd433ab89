from tests.gate.suite.test_callers import *  # noqa: F403
