from tests.gate.suite.test_same_service import *  # noqa: F403
