"""What the sandbox offers where nobody chooses the ref."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from foreshock import Deposit
from foreshock.testing import Sandbox

HEX = "0x8589427373D6D84E98730D7795D8f6f8731FDA16"
BASE58 = "TBHTJqAy4DhHhmT3dNceJYNRz4SdLofLre"
BECH32 = "bc1q" + "ace0" * 9
CASHADDR = "qp" + "zr9x" * 10


@pytest.fixture(scope="module")
def denying():
    with Sandbox(deny=[f"  {HEX}\r\n", "", "# Tron", BASE58, "address"]) as sandbox:
        yield sandbox


def post(sandbox, path, **request):
    headers = {"Authorization": f"Bearer {sandbox.api_key}", "Idempotency-Key": "k"}
    return httpx.post(sandbox.url + path, **{"headers": headers, **request}, trust_env=False)


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"from_address": HEX}, "REJECT"),
        ({"from_address": HEX.lower()}, "REJECT"),
        ({"to_address": HEX.upper()}, "REJECT"),
        ({"memo": f"from eip155:1:{HEX}, thanks"}, "REJECT"),
        ({"extra": {"inputs": [{"senders": [1, None, BASE58]}]}}, "REJECT"),
        ({"extra": {"shares": {HEX: "0.5"}}}, "REJECT"),
        ({"from_address": BASE58.lower()}, "CREDIT"),
        ({"from_address": HEX[:-1] + "7"}, "CREDIT"),
        ({"from_address": HEX[:-1]}, "CREDIT"),
    ],
)
def test_a_listed_address_is_rejected_wherever_it_stands(denying, fields, verdict):
    deposit = Deposit(uuid.uuid4().hex, **fields)
    assert denying.client().decide(deposit).verdict == verdict


@pytest.mark.parametrize(
    "spellings",
    [
        [BECH32, BECH32.upper(), BECH32.capitalize()],
        [HEX, HEX.upper(), HEX[2:].lower()],
        [f"bitcoincash:{CASHADDR}", f"BITCOINCASH:{CASHADDR.upper()}", CASHADDR, CASHADDR.upper()],
        ["0:" + "ab" * 32, "0:" + "AB" * 32],
    ],
    ids=["bech32", "hex", "CashAddr", "TON"],
)
def test_each_spelling_of_a_listed_address_stops_each_other(spellings):
    for listed in spellings:
        with Sandbox(deny=[listed]) as sandbox:
            client = sandbox.client()
            verdicts = [client.decide(Deposit(one, from_address=one)).verdict for one in spellings]
        assert verdicts == ["REJECT"] * len(spellings), listed


def test_a_short_hex_address_keeps_its_0x_and_matches_no_hash():
    with Sandbox(deny=["0xBAD"]) as sandbox:
        client = sandbox.client()
        assert client.decide(Deposit("1", from_address="0xbad")).verdict == "REJECT"
        assert client.decide(Deposit("2", tx_hash="0x12bad34")).verdict == "CREDIT"


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ("address", {"extra": {"contract_address": "0x" + "a0" * 20}}),
        ("address", {"memo": "address", "extra": {"address": "1", "kind": "address"}}),
        ("token_contract_address", {"extra": {"token_contract_address": "0x" + "a0" * 20}}),
        ("address1", {"extra": {"address1": "1 High Street"}}),
        ("ETH", {"asset": "ETH"}),
        ("ethereum", {"network": "ethereum"}),
        ("0", {"memo": "0", "tx_hash": "0x01"}),
        ("0xBAD", {"tx_hash": "0xbad" + "1" * 61}),
        ("0.0.12", {"from_address": "0.0.123"}),
        ("mallory.near", {"from_address": "not-mallory.near"}),
    ],
)
def test_a_header_or_a_short_address_stops_no_other_deposit(line, fields):
    with Sandbox(deny=[line, HEX]) as sandbox:
        client = sandbox.client()
        assert client.decide(Deposit("1", **fields)).verdict == "CREDIT"
        assert client.decide(Deposit("2", **fields | {"from_address": HEX})).verdict == "REJECT"


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ("mallory", {"from_address": "mallory"}),
        ("mallory", {"to_address": "mallory"}),
        ("mallory", {"extra": {"senders": ["alice", "mallory"]}}),
        (f"eth:{HEX}", {"from_address": HEX.lower()}),
        (f"eip155:1:{HEX}", {"from_address": HEX}),
        (f"tron:{BASE58}", {"from_address": BASE58}),
        (f"{BASE58}:12345", {"from_address": BASE58}),
        (f"eth:{HEX}:mainnet", {"from_address": HEX.lower()}),
        ("0.0.12", {"from_address": "0.0.12"}),
        ("mallory.near", {"extra": {"sender": "mallory.near"}}),
        ("0xBAD", {"extra": {"senders": ["0xfeed", "0xbad"]}}),
        ("1" + "BadCoin" * 4, {"memo": "from 1" + "BadCoin" * 4}),
    ],
)
def test_an_address_that_is_short_or_looks_like_a_word_is_still_rejected(line, fields):
    with Sandbox(deny=[line]) as sandbox:
        assert sandbox.client().decide(Deposit("1", **fields)).verdict == "REJECT"


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        ("credit", ("REJECT", None, False)),
        ("list_stale", ("REJECT", None, False)),
        ("degraded_credit", ("REJECT", None, True)),
        ("unavailable", ("HOLD", "SERVER_ERROR", False)),
    ],
)
def test_the_list_beats_any_verdict_but_not_an_outage(denying, scenario, expected):
    decision = denying.client().decide(Deposit(f"{scenario}:1", from_address=HEX))
    assert (decision.verdict, decision.cause, decision.coverage_degraded) == expected


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"deny": HEX}, TypeError, "deny must be a list of addresses"),
        ({"deny": [HEX, 7]}, TypeError, "deny must hold strings, not int"),
        ({"deny": [HEX, f"{HEX},Tornado"]}, ValueError, "line 2 is '0x85"),
        ({"deny": [f"\u200b{HEX}"]}, ValueError, r"line 1 is '\\u200b"),
        ({"deny": [f"**{HEX}**"]}, ValueError, r"line 1 is '\*\*0x85"),
        ({"deny": [f"{HEX}|Tornado"]}, ValueError, "line 1 is '0x85"),
        ({"deny": [f"{HEX}\n{BASE58}"]}, ValueError, "line 1 is '0x85"),
        ({"deny": ["Wallet address", HEX]}, ValueError, "Start a title with #"),
        ({"latency": "0.4"}, TypeError, "latency must be a number"),
        ({"latency": -1}, ValueError, "latency must be from 0"),
        ({"latency": float("nan")}, ValueError, "latency must be from 0"),
    ],
)
def test_a_bad_option_is_named(options, error, message):
    with pytest.raises(error, match=message):
        Sandbox(**options)


@pytest.mark.parametrize("shape", ['"{}"', "{},", '"{}",,\r\n', "{};"])
def test_a_list_may_be_one_column_of_a_spreadsheet(shape):
    with Sandbox(deny=[shape.format(cell) for cell in ("address", "", HEX)]) as sandbox:
        client = sandbox.client()
        verdicts = [client.decide(Deposit(one, from_address=one)).verdict for one in (HEX, BASE58)]
    assert verdicts == ["REJECT", "CREDIT"]


def test_latency_delays_each_answer():
    with Sandbox(latency=0.2) as sandbox:
        decisions = [sandbox.client().decide(Deposit(ref)) for ref in ("a", "forbidden:b")]
    assert [(d.status_code, d.elapsed >= 0.2) for d in decisions] == [(200, True), (403, True)]


def test_a_slow_sandbox_stops_at_once():
    asked = threading.Event()
    with ThreadPoolExecutor() as threads:
        with Sandbox(latency=3600, on_request=lambda request: asked.set()) as sandbox:
            waiting = threads.submit(sandbox.client(timeout=120).decide, Deposit("a"))
            assert asked.wait(60)
        assert waiting.result().cause != "TIMEOUT"


def test_an_outage_is_staged_and_ended_over_http(sandbox):
    client, seen = sandbox.client(max_attempts=1), []
    for name in ("unavailable", "credit"):
        assert post(sandbox, "/sandbox/play", json={"scenario": name}).json() == {"scenario": name}
        seen.append(client.decide(Deposit("d")).status_code)

    assert seen == [request.status for request in sandbox.requests] == [503, 200]


@pytest.mark.parametrize(
    ("request_", "status", "says"),
    [
        ({"json": {"scenario": "unavailable"}, "headers": {}}, 401, "Unauthorized"),
        ({"json": {"scenario": "nope"}}, 400, "choose from credit"),
        ({"json": {"scenario": "refused"}}, 400, "URL of its own"),
        ({"json": {"scenario": ["reject"]}}, 400, "Send JSON such as"),
        ({"json": ["reject"]}, 400, "Send JSON such as"),
        ({"content": b"scenario=reject"}, 400, "Send JSON such as"),
    ],
)
def test_a_bad_order_to_play_changes_nothing(sandbox, request_, status, says):
    response = post(sandbox, "/sandbox/play", **request_)

    assert (response.status_code, says in response.text) == (status, True)
    assert sandbox.client().decide(Deposit("d")).verdict == "CREDIT"


@pytest.mark.parametrize(
    ("amount", "status"),
    [
        *((amount, 200) for amount in ("250.00", "250", "0.50", "007", ".5")),
        *((amount, 400) for amount in ("1e3", "-1", "1,000", "", ".", 250)),
    ],
)
def test_an_amount_is_any_plain_decimal_string(sandbox, amount, status):
    response = post(sandbox, "/v1/decide/deposit", json={"deposit_ref": "d", "amount": amount})
    assert response.status_code == status


@pytest.mark.parametrize("header", ["X-API-Key", "X-Token"])
def test_the_key_may_come_in_another_header_and_is_never_kept(sandbox, header):
    own = sandbox.client(auth_header=header).decide(Deposit("d"))
    other = sandbox.client(auth_header=header, api_key="sk_live_1").decide(Deposit("d"))

    assert (own.verdict, other.status_code) == ("CREDIT", 401)
    assert [header.lower() in request.headers for request in sandbox.requests] == [False, False]


def test_each_response_says_that_it_is_the_sandboxs(sandbox):
    assert post(sandbox, "/elsewhere").headers["Foreshock-Sandbox"] == "true"
    assert sandbox.client().decide(Deposit("d")).request_id.startswith("req_sandbox_")
