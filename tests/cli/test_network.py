"""The commands behind a CONNECT proxy, with a service whose certificate is from a private CA."""

import json
import socket
import ssl
from types import SimpleNamespace

import pytest
import trustme

from tests.preflight.services import BAD, CLEAN, Sound
from tests.support import KEY, eventually
from tests.support.provider import SUCCEEDED, TOKEN, gist, on_sqlite_only
from tests.support.wire import always, relay, response, serve

pytestmark = pytest.mark.slow

HOST = "screening.invalid"  # Only the proxy can reach it.
LINE = b'{"deposit_ref": "dep_1", "from_address": "0xfeed"}\n'


@pytest.fixture
def ca():
    return trustme.CA()


def certified(ca, host):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert(host).configure_cert(context)
    return context


@pytest.fixture
def network(request, foreshock, ca, tmp_path, monkeypatch):
    """Sets the variables of the service, the proxy and the CA. `param` is the proxy's scheme."""
    network = SimpleNamespace(script=Sound(), tunnels=[], ca_file=tmp_path / "ca.pem")

    def tunnel(peer):
        if peer.request():
            network.tunnels.append((peer.line, peer.headers["Proxy-Authorization"]))
            with socket.create_connection(("127.0.0.1", service.port)) as upstream:
                peer.send(b"HTTP/1.1 200 OK\r\n\r\n")
                relay(peer.socket, upstream)

    proxy_tls = certified(ca, "127.0.0.1") if getattr(request, "param", "") == "https" else None
    with (
        serve(lambda peer: network.script(peer), certified(ca, HOST)) as service,
        serve(tunnel, proxy_tls) as proxy,
    ):
        ca.cert_pem.write_to_path(network.ca_file)
        monkeypatch.setenv("FORESHOCK_BASE_URL", f"https://{HOST}")
        monkeypatch.setenv("FORESHOCK_API_KEY", KEY)
        monkeypatch.setenv("FORESHOCK_PROXY", proxy.url.replace("://", "://me:hunter2@"))
        monkeypatch.setenv("FORESHOCK_CA_FILE", str(network.ca_file))
        yield network


@pytest.fixture
def preflight(tmp_path):
    """The arguments of a preflight that the sound service passes."""
    for name, fields in (("clean", CLEAN), ("bad", BAD)):
        (tmp_path / name).write_text(json.dumps({"deposit_ref": "1"} | fields))
    return "preflight", "--clean", tmp_path / "clean", "--bad", tmp_path / "bad"


@pytest.mark.parametrize("network", ["http", "https"], indirect=True)
def test_the_preflight_passes_through_a_proxy_with_a_private_ca(foreshock, network, preflight):
    done = foreshock(*preflight)

    assert done.stdout.endswith("All 11 checks passed.\n")
    assert set(network.tunnels) == {(f"CONNECT {HOST}:443 HTTP/1.1", "Basic bWU6aHVudGVyMg==")}


def test_decide_takes_a_ca_file_saved_on_windows_and_logs_no_tls_keys(
    foreshock, network, tmp_path, monkeypatch
):
    network.ca_file.write_text(network.ca_file.read_text(), encoding="utf-8-sig", newline="\r\n")
    monkeypatch.setenv("SSLKEYLOGFILE", str(tmp_path / "keys"))

    assert foreshock("decide", "-", stdin=LINE).stderr.split() == ["1", "CREDIT"]
    assert not (tmp_path / "keys").exists()


@on_sqlite_only
def test_serve_uses_both_and_its_log_names_them(network, providers, monkeypatch):
    service = SimpleNamespace(url=f"https://{HOST}", api_key=KEY)
    assert gist(providers.serve(service).execute("k1", deposit_ref="1")) == SUCCEEDED

    monkeypatch.delenv("FORESHOCK_CA_FILE")
    distrustful = providers.serve(service)
    distrustful.execute("k2", deposit_ref="2")

    eventually(lambda: "TLS failed" in distrustful.log.read_text())
    assert "FORESHOCK_CA_FILE" in distrustful.log.read_text()


def test_conformance_uses_both(foreshock, network, monkeypatch):
    network.script = always(response({}))
    monkeypatch.setenv("FORESHOCK_PROVIDER_TOKEN", TOKEN)

    done = foreshock("conformance", f"https://{HOST}", "--json")

    assert json.loads(done.stdout)["checks"][0]["observed"] == "HTTP 200"


def test_conformance_reaches_a_provider_on_loopback_directly(foreshock, network, monkeypatch):
    monkeypatch.setenv("FORESHOCK_PROVIDER_TOKEN", TOKEN)
    with serve(always(response({}))) as provider:
        done = foreshock("conformance", provider.url, "--json")

    assert json.loads(done.stdout)["checks"][0]["observed"] == "HTTP 200"
    assert network.tunnels == []


@pytest.mark.parametrize("command", ["decide", "preflight"])
@pytest.mark.parametrize(
    ("fault", "named"),
    [("ca", "FORESHOCK_CA_FILE"), ("proxy", "FORESHOCK_PROXY"), ("key", "FORESHOCK_API_KEY")],
)
def test_a_failed_call_names_the_variable_and_no_argument_of_the_library(
    foreshock, network, preflight, monkeypatch, command, fault, named
):
    with serve(always(response(b"", 407))) as strict_proxy:
        if fault == "ca":
            trustme.CA().cert_pem.write_to_path(network.ca_file)
        else:
            monkeypatch.setenv(named, strict_proxy.url if fault == "proxy" else "revoked")
        if command == "decide":
            said = foreshock("decide", "-", stdin=LINE).stderr
        else:
            said = foreshock(*preflight).stdout

    assert named in said
    assert [word for word in ("ssl_context", "api_key", "hunter2") if word in said] == []


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("CA_FILE", "missing.pem", "FORESHOCK_CA_FILE can't be read: No such file"),
        ("CA_FILE", ".", "FORESHOCK_CA_FILE can't be read"),
        ("CA_FILE", "ca.der", "FORESHOCK_CA_FILE must hold certificates in PEM form"),
        ("PROXY", "me:hunter2@127.0.0.1:3128", "FORESHOCK_PROXY must be a URL"),
        ("BASE_URL", "http://127.0.0.1", "unset FORESHOCK_PROXY"),
    ],
)
def test_a_bad_setting_is_named_before_anything_is_sent(
    foreshock, network, tmp_path, monkeypatch, name, value, said
):
    (tmp_path / "ca.der").write_bytes(ssl.PEM_cert_to_DER_cert(network.ca_file.read_text()))
    monkeypatch.setenv(f"FORESHOCK_{name}", str(tmp_path / value) if name == "CA_FILE" else value)

    done = foreshock("decide", "-", stdin=LINE)

    assert said in done.stderr
    assert "hunter2" not in done.stderr
    assert (done.returncode, network.tunnels) == (2, [])
