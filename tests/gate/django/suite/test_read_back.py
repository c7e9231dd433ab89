from tests.gate.suite.test_read_back import *  # noqa: F403
