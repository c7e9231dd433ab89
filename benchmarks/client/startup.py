"""From a fresh interpreter to the first answer, with only the contender installed."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path

from benchmarks.client.server import Service
from benchmarks.client.table import compared, take_turns

ROOT = Path(__file__).parents[2]

# Some put work off until the first call, so the import alone would flatter them.
PROGRAMS = {
    "foreshock": "assert foreshock.Client(url, 'key').decide(foreshock.Deposit('d')).cause is None",
    "httpx": "httpx.post(url + '/', json={}).json()",
    "requests": "requests.post(url + '/', json={}).json()",
    "stripe": "stripe.StripeClient('key', base_addresses={'api': url}).v1.customers.create()",
}
_TIMED = """
import sys, time
url, started = sys.argv[1], time.perf_counter()
import {name}
{program}
print((time.perf_counter() - started) * 1000)
"""


def first_answer(service: Service) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        measures = {}
        for name in PROGRAMS:
            _install(name, Path(folder, name), service.ca_file)
            measures[name] = partial(_milliseconds, name, Path(folder, name), f"{service.url}/fast")
        samples = take_turns(measures, turns=11)
    yield compared("Import to first answer, bare install, ms", samples)


def _install(name: str, target: Path, ca_file: str) -> None:
    # The versions that the other measures use.
    peer = "httpx" if name == "foreshock" else name
    packages = [f"{peer}=={version(peer)}", *([ROOT] if name == "foreshock" else [])]
    pip = [sys.executable, "-m", "pip", "install", "-qq", "--target", target, *packages]
    subprocess.run(pip, check=True)
    # Each loads its own bundle of public CAs, as it would in production, with the server's added.
    for bundle in (target / "certifi/cacert.pem", target / "stripe/data/ca-certificates.crt"):
        if bundle.exists():
            bundle.write_bytes(bundle.read_bytes() + b"\n" + Path(ca_file).read_bytes())


def _milliseconds(name: str, target: Path, url: str) -> float:
    source = _TIMED.format(name=name, program=PROGRAMS[name])
    # -S hides this environment's packages, and its variables could name other CAs or a proxy.
    command = [sys.executable, "-S", "-c", source, url]
    return float(subprocess.check_output(command, cwd=target, env={}))
