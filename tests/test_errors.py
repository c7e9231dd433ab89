import pickle

import pytest

from foreshock import Client, Deposit
from tests.support import URL


def test_an_error_names_its_field_and_crosses_processes():
    with pytest.raises(ValueError, match="finite") as caught:
        Deposit("d", amount=-1)

    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.name, str(copy)) == ("amount", "amount must be finite and not negative")


def test_a_failed_construction_leaves_the_callers_own_error_whole():
    def fail(kept):
        raise OSError

    try:
        fail("a local")
    except OSError as error:
        with pytest.raises(TypeError, match="timeout"):
            Client(URL, "key", timeout="5")
        earlier = error

    assert earlier.__traceback__.tb_next.tb_frame.f_locals == {"kept": "a local"}
