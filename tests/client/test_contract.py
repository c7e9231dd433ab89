"""The SDK and the sandbox, held to api/openapi.yaml."""

import json
import subprocess
import sys

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openapi_spec_validator import OpenAPIV31SpecValidator

from foreshock import Deposit
from foreshock._deposit import FIELDS
from foreshock.testing import MATRIX, contract
from tests.support import DEPOSIT, ROOT, row

COMPONENTS = contract.SPEC["components"]
RESPONSES = contract.SPEC["paths"][contract.PATH]["post"]["responses"]
DOCUMENTED = {
    name: (int(status), media["schema"])
    for status, response in RESPONSES.items()
    for media in response["content"].values()
    for name in media["examples"]
}


def test_the_contract_is_valid_openapi():
    assert list(OpenAPIV31SpecValidator(contract.SPEC).iter_errors()) == []


def test_the_contract_names_every_field_of_a_deposit():
    assert set(COMPONENTS["schemas"]["Deposit"]["properties"]) == set(FIELDS)


@pytest.mark.parametrize("name", DOCUMENTED)
def test_each_documented_example_fits_its_schema(name):
    validator = jsonschema.Draft202012Validator(DOCUMENTED[name][1] | {"components": COMPONENTS})
    assert list(validator.iter_errors(COMPONENTS["examples"][name]["value"])) == []


@pytest.mark.parametrize("name", sorted(set(COMPONENTS["examples"]) - {"deposit"}))
def test_each_example_gets_its_decision(client, httpx_mock, name):
    (scenario,) = (scenario for scenario in MATRIX if scenario.name == name)
    status = DOCUMENTED[name][0] if name in DOCUMENTED else 200
    httpx_mock.add_response(status, content=contract.example(name, DEPOSIT.deposit_ref))

    assert (status, row(client.decide(DEPOSIT))) == (scenario.status, row(scenario))


def test_every_request_that_the_sdk_can_send_validates(sandbox):
    client, text = sandbox.client(timeout=30), st.none() | st.text()
    amounts = st.builds("{}e-{}".format, st.integers(0, 10**78 - 1), st.integers(0, 78))
    deposits = st.builds(
        Deposit,
        st.text().filter(str.strip),
        amount=st.none() | amounts,
        transfer_index=st.none() | st.integers(0, 2**63 - 1),
        extra=st.dictionaries(st.text().map("x{}".format), text | st.lists(st.integers())),
        **dict.fromkeys(set(FIELDS) - {"deposit_ref", "amount", "transfer_index"}, text),
    )

    @given(deposits, st.integers(0, 2**63 - 1))
    def check(deposit, round):
        assert client.decide(deposit, round=round).status_code in (200, 409)
        request = sandbox.requests[-1]
        assert contract.violation(request.idempotency_key, json.loads(request.body)) is None

    check()


@pytest.mark.slow
def test_schemathesis_finds_no_disagreement_with_the_sandbox(sandbox, tmp_path):
    command = [sys.executable, "-m", "schemathesis.cli", "run", ROOT / "api/openapi.yaml"]
    command += ["--url", sandbox.url, "--header", f"Authorization: Bearer {sandbox.api_key}"]
    command += ["--checks", "all", "--seed", "1", "--max-examples", "50"]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert {200, 400, 401, 405} <= {request.status for request in sandbox.requests}
