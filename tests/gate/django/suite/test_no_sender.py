from tests.gate.suite.test_no_sender import *  # noqa: F403
