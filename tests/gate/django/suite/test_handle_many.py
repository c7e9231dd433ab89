from tests.gate.suite.test_handle_many import *  # noqa: F403
