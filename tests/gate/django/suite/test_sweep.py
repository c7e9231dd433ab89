from tests.gate.suite.test_sweep import *  # noqa: F403
