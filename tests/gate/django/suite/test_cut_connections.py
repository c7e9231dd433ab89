from tests.gate.suite.test_cut_connections import *  # noqa: F403
