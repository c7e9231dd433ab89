from tests.gate.suite.test_people import *  # noqa: F403
