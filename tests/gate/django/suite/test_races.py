from tests.gate.suite.test_races import *  # noqa: F403
