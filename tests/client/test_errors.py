import pickle

import pytest

from foreshock import Client, Deposit, InvalidDeposit, from_base_units
from foreshock._errors import needs_extra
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


@pytest.mark.parametrize("fields", [{"amount": -1}, {"memo": 1}, {"memo": "\ud800"}, {"x": 1}])
def test_an_invalid_deposit_crosses_processes_with_its_ref(fields):
    with pytest.raises(InvalidDeposit) as caught:
        Deposit("d", **fields)

    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.deposit_ref) == (caught.type, str(caught.value), "d")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: Client(URL, "key").decide(Deposit("d"), round=-1),
        lambda: Client(URL, "key").decide("d"),
        lambda: Client(URL, "key", max_attempts=0),
        lambda: from_base_units(1, decimals=-1),
    ],
    ids=["round", "no deposit", "setting", "decimals"],
)
def test_a_mistake_of_the_program_is_no_invalid_deposit(mistake):
    with pytest.raises((TypeError, ValueError)) as caught:
        mistake()

    assert not isinstance(caught.value, InvalidDeposit)


def test_a_missing_extra_is_named():
    with pytest.raises(ImportError, match=r"pip install '\.\[otel\]'"), needs_extra("otel"):
        import no_such_module  # noqa: F401
