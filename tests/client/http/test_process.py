"""The client in the rest of a process's life: its exit, and its environment."""

import ssl

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from tests.client.service import Service, pem_of
from tests.support import run_python
from tests.support.wire import tls_pair

DEFAULT_CONTEXT = """
    import os, sys, certifi
    from foreshock import Client, Deposit

    url, bundle, os.environ["SSLKEYLOGFILE"] = sys.argv[1:]
    certifi.where = lambda: bundle
    decision = Client(url, "key").decide(Deposit("good"))
    print(decision.verdict, decision.cause, decision.detail)
"""


@pytest.mark.parametrize("used", [True, False], ids=["used before", "first used at exit"])
@pytest.mark.parametrize("early", [True, False], ids=["hook first", "client first"])
def test_a_client_works_in_an_atexit_hook(service, early, used):
    source = f"""
        import atexit, sys

        def flush():
            decision = client.decide(Deposit("last"))
            print(decision.verdict, decision.cause)

        if {early}:
            atexit.register(flush)
        from foreshock import Client, Deposit
        client = Client(sys.argv[1], "key")
        if {used}:
            client.decide(Deposit("first"))
        if not {early}:
            atexit.register(flush)
    """
    assert run_python(source, service.url) == "CREDIT None"


@pytest.mark.parametrize("name", ["keys.log", "no such folder/keys.log"])
def test_sslkeylogfile_has_no_effect_on_the_default_context(tmp_path, name):
    tls, trust = tls_pair()
    bundle = tmp_path / "ca.pem"
    bundle.write_text(pem_of(trust))
    with Service(tls=tls) as service:
        printed = run_python(DEFAULT_CONTEXT, service.url, str(bundle), str(tmp_path / name))

    assert printed.startswith("CREDIT")
    assert list(tmp_path.iterdir()) == [bundle]


def without_authority_key_id(certificate, ca):
    """Sign the certificate again, lacking an extension that RFC 5280 requires."""
    leaf = x509.load_pem_x509_certificate(certificate.cert_chain_pems[0].bytes())
    builder = x509.CertificateBuilder(
        issuer_name=leaf.issuer,
        subject_name=leaf.subject,
        public_key=leaf.public_key(),
        serial_number=leaf.serial_number,
        not_valid_before=leaf.not_valid_before_utc,
        not_valid_after=leaf.not_valid_after_utc,
        extensions=[e for e in leaf.extensions if e.oid != x509.AuthorityKeyIdentifier.oid],
    )
    key = serialization.load_pem_private_key(ca.private_key_pem.bytes(), None)
    pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    return trustme.LeafCert(certificate.private_key_pem.bytes(), pem, [])


def test_the_default_context_refuses_a_certificate_that_breaks_rfc_5280(tmp_path):
    ca, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    without_authority_key_id(ca.issue_cert("127.0.0.1"), ca).configure_cert(tls)
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Service(tls=tls) as service:
        printed = run_python(DEFAULT_CONTEXT, service.url, str(tmp_path / "ca.pem"), "")

    assert printed.startswith("HOLD TLS")
    assert "Authority Key Identifier" in printed
