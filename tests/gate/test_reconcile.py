"""`reconcile` finds the same transfer by look-ups, and must find what comparing each pair would."""

import random

import pytest

from foreshock.gate._reconcile import _Request, _SameTransfers
from foreshock.gate._rules.transfers import Likeness, likeness
from tests.gate.rules.test_transfers import THEIRS


@pytest.mark.parametrize("seed", range(3))
def test_the_look_up_finds_the_first_request_of_the_same_transfer(seed):
    requests = [_Request(None, ("a hash", each.transfer_index), each) for each in THEIRS]
    stored = random.Random(seed).choices(requests, k=30)
    look_up = _SameTransfers(stored)

    for request in requests:
        same = (
            each for each in stored if likeness(request.transfer, each.transfer) is Likeness.SAME
        )
        assert look_up.first(request) is next(same, None)
