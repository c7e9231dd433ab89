from tests.gate.suite.test_actions import *  # noqa: F403
