from tests.gate.suite.test_reports import *  # noqa: F403
