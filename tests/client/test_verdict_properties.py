"""Whatever comes back, decide() returns, and credits exactly where the oracle does."""

import json

import httpx
from hypothesis import given, settings
from hypothesis import strategies as st

from foreshock import Client, Verdict
from tests.support import DEPOSIT, KEY, URL
from tests.support.oracle import may_credit

any_text = st.text(st.characters(exclude_categories=[]), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(any_text, inner, max_size=2),
    max_leaves=4,
)
names = st.sampled_from(
    [
        "verdict",
        "deposit_ref",
        "reason_codes",
        "reason_code",
        "Reason",
        "fail_closed_action",
        "risk_level",
        "pool",
    ]
)
likely = st.recursive(
    st.sampled_from([None, "", [], {}, "CREDIT", "HOLD", "dep_8f2c", ["LIST_STALE"], "\0\ud800"]),
    lambda inner: st.lists(inner, max_size=1) | st.dictionaries(names, inner, max_size=2),
    max_leaves=3,
)


def mostly(usual, other):
    return st.integers(0, 4).flatmap(lambda n: other if n == 4 else st.just(usual))


@st.composite
def near_valid(draw):
    verdict = draw(mostly("CREDIT", st.sampled_from(["HOLD", "REJECT", "credit"]) | values))
    more = draw(st.lists(st.tuples(names | any_text, likely | values), max_size=3))
    pairs = draw(st.permutations([("verdict", verdict), *more]))
    body = ("{" + ",".join(f"{json.dumps(k)}:{json.dumps(v)}" for k, v in pairs) + "}").encode()
    at, cut = draw(st.integers(0, len(body))), draw(mostly(0, st.integers(0, 2)))
    return body[:at] + draw(mostly(b"", st.binary(max_size=2))) + body[at + cut :]


header_names = st.sampled_from(
    [b"Content-Encoding", b"Retry-After", b"Idempotency-Replayed", b"X-Request-ID", b"X-\xff"]
)
header_values = st.sampled_from([b"identity", b"gzip", b"true", b"7"]) | st.binary(max_size=12)


def test_credit_exactly_where_the_oracle_gives_it(httpx_mock):
    replies, verdicts = [], []
    httpx_mock.add_callback(lambda request: replies.pop(), is_reusable=True)

    @settings(max_examples=1000)
    @given(
        status=mostly(200, st.integers(100, 999)),
        headers=st.lists(st.tuples(header_names, header_values), max_size=2),
        body=mostly(None, st.binary()).flatmap(lambda b: near_valid() if b is None else st.just(b)),
    )
    def check(status, headers, body):
        replies.append(httpx.Response(status, headers=headers, stream=httpx.ByteStream(body)))
        with Client(URL, KEY, max_attempts=1, timeout=30) as client:
            decision = client.decide(DEPOSIT)

        text = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]
        assert (decision.verdict is Verdict.CREDIT) == may_credit(status, text, body, "dep_8f2c")
        assert decision.status_code == status, decision.detail
        assert decision.retry_after is None or 0 <= decision.retry_after <= 3600
        json.dumps(decision.to_dict(), allow_nan=False, ensure_ascii=False).encode()
        verdicts.append(decision.verdict)

    check()
    assert 100 < verdicts.count("CREDIT") < 900, "the examples must fall on both sides"
