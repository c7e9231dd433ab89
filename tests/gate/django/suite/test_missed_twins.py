from tests.gate.suite.test_missed_twins import *  # noqa: F403
