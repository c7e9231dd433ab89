from tests.gate.suite.test_one_service import *  # noqa: F403
