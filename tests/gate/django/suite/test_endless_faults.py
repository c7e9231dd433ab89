from tests.gate.suite.test_endless_faults import *  # noqa: F403
