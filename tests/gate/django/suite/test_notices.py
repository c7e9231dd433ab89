from tests.gate.suite.test_notices import *  # noqa: F403
