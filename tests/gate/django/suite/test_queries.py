from tests.gate.suite.test_queries import *  # noqa: F403
