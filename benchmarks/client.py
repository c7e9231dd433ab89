"""What decide() costs beside its peers. They take turns, and each ratio is a median of turns."""

import argparse
import asyncio
import logging
import platform
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median, quantiles

import httpx

from benchmarks import server
from benchmarks.contenders import BODY, CONTENDERS, FIELDS, HEADERS, PEER_ERRORS, Call, trusting
from foreshock import AsyncClient, Cause, Client, Deposit, Verdict

ROOT = Path(__file__).parents[1]


def compare(title: str, measures: dict[str, Callable[[], float]], turns: int) -> dict[str, float]:
    samples: dict[str, list[float]] = {name: [] for name in measures}
    for turn in range(turns + 1):
        for name in sorted(measures, reverse=bool(turn % 2)):
            samples[name].append(measures[name]())
    kept = {name: values[1:] for name, values in samples.items()}  # The first turn warms up.
    print(f"\n{title}")
    for name, values in kept.items():
        ratio = median(
            ours / theirs for ours, theirs in zip(kept["foreshock"], values, strict=True)
        )
        print(f"  {name:12}{median(values):>9,.0f}   foreshock is {ratio:.2f}x", flush=True)
    return {name: median(values) for name, values in kept.items()}


def microseconds_of_cpu(call: Call, count: int = 200) -> float:
    call()  # The connection may have expired during the others' turns.
    started = time.process_time()  # Of every thread, so a lane's work counts.
    for _ in range(count):
        call()
    return (time.process_time() - started) / count * 1e6


def calls_per_second(call: Call, threads: int, seconds: float = 2) -> float:
    warm = threading.Barrier(threads, timeout=120)

    def succeeds() -> bool:
        try:
            call()
        except PEER_ERRORS:
            return False
        return True

    def loop() -> tuple[float, float, int]:
        succeeds()
        warm.wait()
        started, count = time.monotonic(), 0
        while time.monotonic() < started + seconds:
            count += succeeds()
        return started, time.monotonic(), count

    with ThreadPoolExecutor(threads) as pool:
        runs = [pool.submit(loop) for _ in range(threads)]
    starts, ends, counts = zip(*(run.result() for run in runs), strict=True)
    return sum(counts) / (max(ends) - min(starts))


def cpu(url: str, ca_file: str) -> dict[str, float]:
    calls = {name: make(f"{url}/fast", ca_file, 30) for name, make in CONTENDERS.items()}
    measures = {name: partial(microseconds_of_cpu, call) for name, call in calls.items()}
    return compare("CPU per call, in microseconds", measures, turns=21)


def throughput(url: str, ca_file: str) -> dict[str, float]:
    for threads in (1, 8, 64):
        calls = {name: make(f"{url}/slow", ca_file, 30) for name, make in CONTENDERS.items()}
        measures = {name: partial(calls_per_second, call, threads) for name, call in calls.items()}
        title = f"Calls a second, 20 ms service, {threads} thread(s)"
        rates = compare(title, measures, turns=7 if threads == 64 else 1)
    return rates


def asynchronous(url: str, ca_file: str) -> None:
    ours = AsyncClient(f"{url}/slow", "sk_live_key", ssl_context=trusting(ca_file), timeout=30)
    theirs = httpx.AsyncClient(verify=trusting(ca_file), timeout=30, trust_env=False)

    async def decide() -> None:
        assert (await ours.decide(Deposit("dep_8f2c", **FIELDS))).verdict is Verdict.CREDIT

    async def post() -> None:
        response = await theirs.post(f"{url}/slow", json=BODY, headers=HEADERS)
        assert response.json()["verdict"] == "CREDIT"

    async def rate(call: Callable, each: int) -> float:
        async def loop() -> None:
            for _ in range(each):
                await call()

        await asyncio.gather(*(call() for _ in range(64)))
        started = time.monotonic()
        await asyncio.gather(*(loop() for _ in range(64)))
        return 64 * each / (time.monotonic() - started)

    async def burst() -> float:
        client = AsyncClient(f"{url}/drip", "sk_live_key", ssl_context=trusting(ca_file), timeout=1)
        decisions = await asyncio.gather(*(client.decide(Deposit("d")) for _ in range(500)))
        assert {decision.cause for decision in decisions} == {Cause.TIMEOUT}
        return max(decision.elapsed for decision in decisions) - 1

    with asyncio.Runner() as runner:
        measures = {
            "foreshock": lambda: runner.run(rate(decide, 40)),
            "httpx": lambda: runner.run(rate(post, 8)),
        }
        compare("Calls a second, 20 ms service, 64 asyncio tasks", measures, turns=3)
        print(
            f"  500 at once, dripped, 1 s deadline: at most {runner.run(burst()) * 1e3:.0f} ms late"
        )
    time.sleep(server.DRIP_SECONDS)  # Until the server has done with them.


def deadline(url: str, ca_file: str) -> None:
    late, tls = [], trusting(ca_file)
    for _ in range(100):
        with Client(f"{url}/drip", "sk_live_key", ssl_context=tls, timeout=0.5) as client:
            started = time.monotonic()
            decision = client.decide(Deposit("d"))
            late.append((time.monotonic() - started - 0.5) * 1000)
            assert decision.cause is Cause.TIMEOUT
    p99 = quantiles(late, n=100, method="inclusive")[-1]
    print(f"\nPast a 500 ms deadline, dripped: median {median(late):.2f} ms, p99 {p99:.2f} ms")
    print(f"\nWith timeout=1, against a body dripped over {server.DRIP_SECONDS} s")
    for name, make in CONTENDERS.items():
        call, started, ending = (
            make(f"{url}/drip", ca_file, 1),
            time.monotonic(),
            "returns the body",
        )
        try:
            call()
        except AssertionError as cause:
            ending = f"holds with {cause}"
        print(f"  {name:12}{ending} after {time.monotonic() - started:.2f} s")


def memory(url: str, ca_file: str) -> None:
    call, resident = CONTENDERS["foreshock"](f"{url}/fast", ca_file, 30), []
    for count in (10_000, 90_000):
        for _ in range(count):
            call()
        status = Path("/proc/self/status").read_text()
        resident.append(int(status.partition("VmRSS:")[2].split()[0]) / 1024)
    print(f"\nResident memory from 10,000 to 100,000 calls: {resident[1] - resident[0]:+.2f} MiB")


def startup(url: str, ca_file: str) -> None:
    def milliseconds(python: Path, statement: str) -> float:
        timed = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
        return float(subprocess.check_output([python, "-I", "-c", timed])) * 1000

    # Both put work off until the first call, so the time to the first answer is measured too.
    # Both load their bundle of public CAs, and the server's is added to it.
    addresses = {"api": f"{url}/fast"}
    construct = {
        "foreshock": f"import foreshock as f; c = f.Client('{url}/fast', 'sk_live_key')",
        "stripe": f"import stripe as s; c = s.StripeClient('k', base_addresses={addresses})",
    }
    first_call = {
        "foreshock": "assert c.decide(f.Deposit('d')).cause is None",
        "stripe": "c.v1.customers.create()",
    }
    with tempfile.TemporaryDirectory() as folder:
        pythons = {name: Path(folder, name, "bin", "python") for name in construct}
        for python, package in zip(pythons.values(), (ROOT, "stripe"), strict=True):
            subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
            subprocess.run([python, "-m", "pip", "install", "-qq", package], check=True)
        for name in ("certifi/cacert.pem", "stripe/data/ca-certificates.crt"):
            for bundle in Path(folder).glob(f"*/lib/*/site-packages/{name}"):
                bundle.write_bytes(bundle.read_bytes() + b"\n" + Path(ca_file).read_bytes())
        for title, then in (("Import and construct", {}), ("And the first call", first_call)):
            measures = {
                name: partial(milliseconds, python, f"{construct[name]}; {then.get(name, 'pass')}")
                for name, python in pythons.items()
            }
            compare(f"{title}, in a bare install, in ms", measures, turns=21)


def draw(panels: dict[str, dict[str, float]], path: str) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(1, len(panels), figsize=(10, 2.8), layout="constrained")
    for axis, (title, values) in zip(axes, panels.items(), strict=True):
        colours = ["#0b6e4f" if name == "foreshock" else "#a9b1ba" for name in values]
        bars = axis.barh(list(values), list(values.values()), color=colours)
        axis.bar_label(bars, fmt="{:,.0f}", padding=3)
        axis.set(title=title, xticks=[], frame_on=False, xmargin=0.12)
        axis.tick_params(length=0)
        axis.invert_yaxis()
    figure.savefig(path, dpi=110)


def main() -> None:
    parts = {
        part.__name__: part for part in (cpu, throughput, asynchronous, deadline, memory, startup)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--chart", metavar="PNG", help="draw the chart of a whole run")
    options = parser.parse_args()
    logging.getLogger("foreshock").addHandler(logging.NullHandler())
    peers = ", ".join(f"{name} {version(name)}" for name in ("httpx", "stripe", "increase"))
    print(f"Python {platform.python_version()} on {platform.machine()}, {peers}")
    with server.running() as where:
        results = {
            name: part(*where) for name, part in parts.items() if options.only in (None, name)
        }
    if options.chart:
        panels = {
            "CPU per call, µs (lower is better)": results["cpu"],
            "Calls a second at 64 threads (higher is better)": results["throughput"],
        }
        draw(panels, options.chart)


if __name__ == "__main__":
    main()
