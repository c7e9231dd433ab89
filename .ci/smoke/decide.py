"""Decides one deposit against the sandbox that the environment names."""

import importlib.resources
import os

import foreshock.invocations
from foreshock import Client, Deposit, Verdict

client = Client(os.environ["FORESHOCK_BASE_URL"], os.environ["FORESHOCK_API_KEY"])
assert client.decide(Deposit("dep_1")).verdict is Verdict.CREDIT
assert importlib.resources.files(foreshock).joinpath("py.typed").is_file()
