from tests.gate.suite.test_contradictions import *  # noqa: F403
