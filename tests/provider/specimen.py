"""A provider that does as its payload says: python specimen.py DATABASE FOLDER.

Under /broken/HOW it is also a provider with just one fault. /limits and /counts let a test
steer it, and see how far it has got.
"""

import importlib
import json
import os
import signal
import sys
import time
import uuid
from pathlib import Path

import httpx
import uvicorn
from starlette.responses import JSONResponse

from foreshock.provider import DefinedFailure, create_app
from foreshock.provider.executor import Executor
from foreshock.provider.store import Store

DATABASE, FOLDER = sys.argv[1], Path(sys.argv[2])
TOKEN = os.environ["FORESHOCK_PROVIDER_TOKEN"]
# Calls that have begun to wait for the store, and the writes of markers that have begun and ended.
COUNTS = {"asked": [], "begun": [], "ended": []}


def die_if(condition):
    if condition:
        os.kill(os.getpid(), signal.SIGKILL)


def die_after(method, when):
    real = getattr(Store, method)

    def committed(self, key, *args, **kwargs):
        result = real(self, key, *args, **kwargs)
        die_if(key == when and result)
        return result

    setattr(Store, method, committed)


def count_calls():
    ask, accept = Executor._call_store, Store.accept

    def counted_ask(*args):
        COUNTS["asked"].append(1)
        return ask(*args)

    def counted_accept(*args):
        COUNTS["begun"].append(1)
        try:
            return accept(*args)
        finally:
            COUNTS["ended"].append(1)

    Executor._call_store, Store.accept = counted_ask, counted_accept


async def count(request):
    return JSONResponse(len(COUNTS[request.path_params["name"]]))


async def set_limit(request):
    module, _, constant = request.path_params["name"].rpartition(".")
    setattr(importlib.import_module(f"foreshock.{module}"), constant, await request.json())
    return JSONResponse({})


def handler(payload, key):
    with (FOLDER / "runs").open("a") as runs:
        print(key, file=runs)
    die_if(key == "die-in-handler")
    match payload.get("do"):
        case "wait":
            for _ in range(1200):
                if not (FOLDER / "go").exists():
                    time.sleep(0.05)
        case "fail":
            raise DefinedFailure("OUT_OF_STOCK", 503)
        case "fail badly":
            raise DefinedFailure("X" * 65, 200)
        case "raise":
            raise OSError(f"{TOKEN} leaked")
        case "exit":
            sys.exit()
        case "return":
            odd = {"list": [], "set": {"a": {1}}, "bytes": {"a": b""}, "nan": {"a": float("nan")}}
            return (odd | {"huge": {"a": "x" * 2**20}, "twins": {1: 1, "1": 2}})[payload["what"]]
    return {"echo": payload}


async def broken(request):
    how, path = request.path_params["how"], "/" + request.path_params["path"]
    headers = {name: request.headers[name] for name in request.headers if name != "content-length"}
    body = json.loads(await request.body() or "{}")
    executing = path == "/v1/executions"
    if (how, path) in (("liveness", "/health/live"), ("readiness", "/health/ready")):
        return JSONResponse({}, 503)
    if how == "dead" and executing:
        return JSONResponse({}, 404)
    if how == "credential":
        headers["authorization"] = f"Bearer {TOKEN}"
    if how.startswith("unknown_field") and executing:
        body = {"payload": body["payload"] | ({"do": "fail"} if how.endswith("junk") else {})}
    if how == "crashing" and executing:
        body["payload"]["do"] = "raise"
    if how == "conflict" and executing:
        body["payload"] = {"always": "the same"}
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://x") as inner:
        response = await inner.request(request.method, path, json=body, headers=headers)
    status, envelope = response.status_code, response.json()
    if how == "unknown_field_junk" and envelope.get("errorCode") == "OUT_OF_STOCK":
        status = envelope["httpStatus"] = 422
    if how == "envelope" and executing and status == 200:
        status = 500
    if how == "replay" and executing and status == 200:
        envelope["result"] = {"run": uuid.uuid4().hex}
    if how == "known_key" and path == "/v1/reconciliations":
        status, envelope = 503, {"outcome": "RETRYABLE_BEFORE_ACCEPT"}
    if how == "unknown_key" and status == 503:
        status, envelope = 200, {"outcome": "SUCCEEDED"}
    return JSONResponse(envelope, status)


die_after("accept", "die-after-marker")
die_after("record_outcome", "die-after-outcome")
count_calls()
app = create_app(handler, token=TOKEN, database_url=DATABASE, create=True)
app.add_route("/broken/{how}/{path:path}", broken, methods=["GET", "POST"])
app.add_route("/counts/{name}", count)
app.add_route("/limits/{name}", set_limit, methods=["PUT"])
uvicorn.run(app, port=0)
