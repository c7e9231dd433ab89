from tests.gate.suite.test_twin_changes import *  # noqa: F403
