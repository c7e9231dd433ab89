from tests.gate.suite.test_callbacks import *  # noqa: F403
