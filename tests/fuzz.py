"""Coverage-guided fuzzing of the verdict function and the Retry-After reader: `make fuzz`."""

import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["foreshock", "email", "tests.support.oracle"]):
    from foreshock._backoff import read_retry_after
    from foreshock._verdict import read_verdict
    from tests.support.oracle import may_credit

from foreshock._http.messages import Response
from foreshock.testing import contract

DATES = [b"120", b"1.5", b"Sun, 06 Nov 2094 08:49:37 GMT", b"Sunday, 06-Nov-94 08:49:37 +0100"]


def check(data):
    seconds = read_retry_after(data.decode("latin-1"))
    assert seconds is None or 0 <= seconds <= 3600

    credited = read_verdict(Response(200, {}, data, True), "d", False).verdict == "CREDIT"
    assert may_credit(200, [], data, "d") or not credited
    status = int.from_bytes(data[:2]) % 1000
    headers = {"content-encoding": data[2:4].decode("latin-1")}
    credited = (
        read_verdict(Response(status, headers, data[4:], True), "d", False).verdict == "CREDIT"
    )
    assert may_credit(status, headers.items(), data[4:], "d") or not credited


if __name__ == "__main__":
    seeds = [contract.example(name, "d") for name in contract.SPEC["components"]["examples"]]
    seeds.append(json.dumps({"verdict": "CREDIT", "a": [1.5e30, {"é": None}, True]}).encode())
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds + DATES):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, corpus], check)
        atheris.Fuzz()
