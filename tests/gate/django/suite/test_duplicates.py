from tests.gate.suite.test_duplicates import *  # noqa: F403
