from tests.gate.suite.test_twin_voids import *  # noqa: F403
