from tests.gate.suite.test_screenings import *  # noqa: F403
