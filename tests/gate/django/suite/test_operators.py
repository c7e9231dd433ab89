from tests.gate.suite.test_operators import *  # noqa: F403
