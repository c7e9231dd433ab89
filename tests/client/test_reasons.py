"""An answer's reasons are read once, and the work grows only with the answer's size."""

import json

import pytest

from foreshock import Client
from foreshock._reasons import any_spelling_of, find_reasons
from tests.support import DEPOSIT, KEY, row
from tests.support.wire import response


def nested(depth, data):
    for _ in range(depth):
        data = {"reason": data}
    return data


def test_a_large_reject_under_many_reason_keys_is_a_reject(service):
    body = {"verdict": "REJECT"} | nested(120, ["a"] * 200_000)
    service.answer = lambda request: response(body)
    with Client(service.url, KEY) as client:
        assert row(client.decide(DEPOSIT)) == "REJECT None ROUTE"


@pytest.mark.parametrize("verdict", ["CREDIT", "HOLD", "REJECT"])
def test_each_value_is_visited_once_for_a_response(client, httpx_mock, monkeypatch, verdict):
    class Counted(list):
        visits = 0

        def __iter__(self):
            Counted.visits += 1
            return super().__iter__()

    answer = {"verdict": verdict, "reason_code": "PEP"} | nested(50, Counted(["a"]))
    monkeypatch.setattr("foreshock._strict_json.loads", lambda body: answer)
    httpx_mock.add_response(json={})

    assert client.decide(DEPOSIT).reason_codes == ("PEP",)
    assert Counted.visits == 1


@pytest.mark.parametrize(
    ("answer", "codes"),
    [
        ({"reason_codes": ["B", "A"], "reason_code": "C"}, ("B", "A", "C")),
        ({"reason_codes": ["A", "B"], "reason_code": "A"}, ("A", "B")),
        ({"reason_codes": None, "reason_code": None}, ()),
        ({"a": [{"reason_code": "A"}, {"Reason_Codes": ["B", "A"]}]}, ("A", "B")),
        ({"reasons": [{"reason_code": "A"}], "reason": "B", "fail_closed_action": "C"}, ("A",)),
        ({"reason_codes": [1, "A", ["B"]], "reason_code": ["C"]}, (None, "A")),
        ({"reason_codes": "A"}, (None,)),
    ],
)
def test_each_code_is_listed_once_from_both_fields_at_any_depth(answer, codes):
    before = json.dumps(answer)
    assert tuple(find_reasons(answer).codes) == codes
    assert json.dumps(answer) == before


@pytest.mark.parametrize(
    ("text", "found"),
    [("LIST_STALE", True), ("a list-stale b", True), ("listStale", True), ("pep", True)]
    + [(text, False) for text in ("LIST", "LISTxSTALE", "list, stale", "", ["LIST", "STALE"])],
)
def test_a_code_is_found_in_any_spelling(text, found):
    assert find_reasons({"reason": text}).mention(any_spelling_of("LIST_STALE", "PEP")) is found
