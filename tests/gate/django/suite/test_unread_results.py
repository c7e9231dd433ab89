from tests.gate.suite.test_unread_results import *  # noqa: F403
