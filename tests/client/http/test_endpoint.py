import base64
import socket
import ssl
import traceback

import pytest

from foreshock import Client, Verdict
from tests.support import DEPOSIT, KEY, URL, row, run_python
from tests.support.wire import CREDIT, ECHOED_CREDIT, always, relay, response, serve, tls_pair


def careless(**settings):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for name, value in settings.items():
        setattr(context, name, value)
    return context


BAD_URLS = ["", KEY, "ftp://h", "https://", "https://a b", "https://h:x", "https://h:99999"]
BAD_URLS += ["https://a..b", f"https://{'a' * 64}.example", "https://h/\n/"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        *[({"base_url": url}, ValueError, "base_url must be a URL") for url in BAD_URLS],
        ({"base_url": None}, TypeError, "base_url must be a str"),
        ({"base_url": "https://u:sk_live@h"}, ValueError, "base_url must not hold credentials"),
        ({"base_url": "https://h?key=sk_live"}, ValueError, "base_url must not have a query"),
        ({"base_url": "https://h/#"}, ValueError, "or a fragment"),
        ({"base_url": "http://screening.example"}, ValueError, "base_url must use https"),
        ({"base_url": "http://127.0.0.1.example"}, ValueError, "base_url must use https"),
        ({"base_url": "http://192.0.2.1"}, ValueError, "base_url must use https"),
        ({"base_url": "http://localhost", "proxy": "http://p"}, ValueError, "with no proxy"),
        ({"api_key": KEY.encode()}, TypeError, "api_key must be a str"),
        *[
            ({"api_key": k}, ValueError, "api_key must be one")
            for k in (" ", KEY + "\nx", KEY + "é")
        ],
        *[({"timeout": t}, TypeError, "timeout must be a number") for t in (None, "5", True)],
        *[
            ({"timeout": t}, ValueError, "timeout must be above 0")
            for t in (0, -1, float("nan"), float("inf"), 1e300)
        ],
        ({"ssl_context": False}, TypeError, "ssl_context must be an ssl.SSLContext"),
        ({"ssl_context": careless(check_hostname=False)}, ValueError, "ssl_context must verify"),
        ({"ssl_context": careless(verify_mode=ssl.CERT_OPTIONAL)}, ValueError, "must verify"),
        ({"auth_header": 1}, TypeError, "auth_header must be a str"),
        *[({"auth_header": h}, ValueError, "a header's name") for h in ("", "X: y", "a\nb", KEY)],
        *[
            ({"auth_header": h}, ValueError, "set by the client itself")
            for h in ("Authorization", "idempotency-key", "Content-Length", "HOST")
        ],
        ({"proxy": "socks5://u:sk_live@p"}, ValueError, "proxy must be a URL"),
        ({"proxy": "http://u:sk_live/@p"}, ValueError, "proxy must be a URL"),
    ],
)
def test_bad_configuration_names_the_argument_and_shows_no_secret(options, error, message):
    with pytest.raises(error, match=message) as caught:
        Client(**{"base_url": URL, "api_key": KEY} | options)

    assert "sk_live" not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


@pytest.mark.parametrize(
    ("base_url", "sent_to"),
    [
        (f" {URL}\n", URL),
        (f"{URL}/api/v2", f"{URL}/api/v2"),
        (f"{URL}/a%2Fb/", f"{URL}/a%2Fb"),
        ("http://localhost:81/", "http://localhost:81"),
        ("http://[::1]:81", "http://[::1]:81"),
    ],
)
def test_white_space_is_dropped_and_a_prefix_kept(httpx_mock, base_url, sent_to):
    authorized = {"Authorization": f"Bearer {KEY}"}
    url = f"{sent_to}/v1/decide/deposit"
    httpx_mock.add_response(method="POST", url=url, match_headers=authorized, content=CREDIT)

    with Client(base_url, f"{KEY}\r\n") as client:
        assert client.decide(DEPOSIT).verdict is Verdict.CREDIT


def test_no_cookie_is_kept_and_no_compression_offered():
    seen = []

    def script(peer):
        while peer.request():
            seen.append((peer.headers["Cookie"], peer.headers["Accept-Encoding"]))
            peer.send(response(ECHOED_CREDIT, Set_Cookie="a=b"))

    with serve(script) as server, Client(server.url, KEY) as client:
        client.decide(DEPOSIT), client.decide(DEPOSIT)

    assert seen == [(None, "identity")] * 2
    assert server.accepted == 1


def test_the_environment_changes_neither_route_nor_trust(sandbox, tmp_path, monkeypatch):
    url = sandbox.url_for("tls_expired")
    sandbox.recover()
    (tmp_path / "ca.pem").write_bytes(sandbox.ca_pem)
    source = """
        import sys
        from foreshock import Client, Deposit
        print(*(Client(url, sys.argv[1]).decide(Deposit("d")).cause for url in sys.argv[2:]))
    """
    with serve(always(response())) as proxy:
        for name in ("ALL_PROXY", "HTTP_PROXY", "https_proxy"):
            monkeypatch.setenv(name, proxy.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        monkeypatch.setenv("SSLKEYLOGFILE", str(tmp_path / "keys.log"))

        assert run_python(source, sandbox.api_key, sandbox.url, url) == "None TLS"
    assert proxy.accepted == 0
    assert not any(b"SECRET" in path.read_bytes() for path in tmp_path.glob("keys.log"))


def tunnel(peer):
    peer.request()
    assert peer.headers["Proxy-Authorization"] == f"Basic {base64.b64encode(b'u:pw').decode()}"
    port = int(peer.line.split()[1].rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port)) as upstream:
        peer.send(b"HTTP/1.1 200 OK\r\n\r\n")
        relay(peer.socket, upstream)


@pytest.mark.parametrize("secure_proxy", [False, True])
def test_a_proxy_carries_calls_and_keeps_the_deadline(secure_proxy):
    def script(peer):
        for _ in range(2):
            peer.request()
            peer.send(response(ECHOED_CREDIT))
        peer.wait_for_hang_up()

    tls, trust = tls_pair()
    with serve(script, tls) as server, serve(tunnel, tls if secure_proxy else None) as proxy:
        via = proxy.url.replace("//", "//u:pw@")
        with Client(server.url, KEY, ssl_context=trust, proxy=via, timeout=3) as client:
            causes = [client.decide(DEPOSIT).cause for _ in range(3)]

    assert (causes, proxy.accepted) == ([None, None, "TIMEOUT"], 1)


@pytest.mark.parametrize("credentials", ["", "user:hunter2@", "hunter2@"])
def test_a_proxys_refusal_holds_and_shows_no_password(credentials):
    def refuse(peer):
        peer.request()
        token = peer.headers.get("Proxy-Authorization", "Basic ").split(" ")[1]
        peer.send(f"HTTP/1.1 407 {credentials} {token}!\r\nContent-Length: 0\r\n\r\n".encode())

    with serve(refuse) as proxy:
        via = proxy.url.replace("//", f"//{credentials}")
        with Client(URL, KEY, proxy=via) as client:
            decision = client.decide(DEPOSIT)

    assert row(decision) == "HOLD CONNECTION RETRY"
    assert "407" in decision.detail
    assert decision.detail.count("[redacted]") == (2 if credentials else 0)


def test_a_context_from_before_gevents_patch_is_named_in_the_detail(monkeypatch):
    with Client("https://127.0.0.1:1", KEY, ssl_context=tls_pair()[1]) as client:
        patched = type("SSLContext", (ssl.SSLContext,), {"__module__": "gevent.ssl"})
        monkeypatch.setattr(ssl, "SSLContext", patched)
        decision = client.decide(DEPOSIT)

    assert row(decision) == "HOLD INTERNAL ALERT"
    assert "made before gevent patched ssl" in decision.detail
