"""What calls take from the process: CPU and memory."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.client.contenders import Call, everyone, with_foreshock
from benchmarks.client.latency import FAR, latencies
from benchmarks.client.server import Service
from benchmarks.client.table import compared, line, take_turns


def cpu(service: Service) -> Iterator[str]:
    calls = everyone(f"{service.url}/fast", service.ca_file)
    yield _cpu_row("CPU per call, µs", calls, count=200)


def no_echo(service: Service) -> Iterator[str]:
    """foreshock pays for a connection on each call. The others reuse theirs, unchecked."""
    near = everyone(f"{service.url}/no-echo", service.ca_file)
    yield _cpu_row("No echo: CPU per call, µs", near, count=25)
    yield latencies("No echo: a call on loopback, ms", near, turns=101, digits=1)
    far = everyone(f"{service.far_url}/no-echo", service.ca_file)
    yield latencies(f"No echo: a call {FAR}, ms", far, turns=11)


def memory(service: Service) -> Iterator[str]:
    call, resident = with_foreshock(f"{service.url}/fast", service.ca_file, 30), []
    for count in (5_000, 35_000):
        for _ in range(count):
            call()
        status = Path("/proc/self/status").read_text()
        resident.append(int(status.partition("VmRSS:")[2].split()[0]) / 1024)
    growth = f"{resident[1] - resident[0]:+.2f}"
    yield line("Resident memory, from 5,000 calls to 40,000, MiB", {"foreshock": growth})


def _cpu_row(title: str, calls: dict[str, Call], count: int) -> str:
    measures = {name: partial(_microseconds, call, count) for name, call in calls.items()}
    return compared(title, take_turns(measures, turns=21))


def _microseconds(call: Call, count: int) -> float:
    call()  # The connection may have expired during the others' turns.
    started = time.process_time()  # Of every thread, so a lane's work counts.
    for _ in range(count):
        call()
    return (time.process_time() - started) / count * 1e6
