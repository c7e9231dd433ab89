from tests.gate.suite.test_stalls import *  # noqa: F403
