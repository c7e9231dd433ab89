from tests.gate.suite.test_blocks import *  # noqa: F403
