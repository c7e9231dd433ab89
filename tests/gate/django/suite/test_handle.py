from tests.gate.suite.test_handle import *  # noqa: F403
