from tests.gate.suite.test_late import *  # noqa: F403
