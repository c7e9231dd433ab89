from tests.gate.suite.test_adoption import *  # noqa: F403
