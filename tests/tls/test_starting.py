"""What a server refuses to start with. Nothing here binds an address."""

from datetime import datetime

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from cairngraph.errors import FailedPrecondition, InvalidArgument
from cairngraph_core.rpc.tls import MEMBER_NAME, Certificate
from cairngraph_ops.local.certificates import make_cluster_tls
from cairngraph_ops.process.exposure import check_node, check_router
from harness.certificates import issue
from harness.commands import cairngraph

PEM, PKCS8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
LOCAL = ["127.0.0.1:7800", "127.8.9.10:0", "[::1]:7800", "localhost:7800", "unix:/run/graph.sock"]
BEYOND = ["0.0.0.0:7800", "[::]:7800", "192.0.2.7:7800", "0:7800", "localhost.example:7800"]


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("serve --data={data}", "--admin-key-file"),
        ("cluster up --data={data} --tls-cert={tls.chain} --tls-key={tls.key}", "--admin-key-file"),
        ("router --nodes=unix:{data}/node --cluster-tls={tls.folder}", "--admin-key-file"),
        ("node --data={data} --id=1 --peers=1=unix:{data}/node", "--cluster-tls"),
    ],
)
def test_no_server_listens_beyond_loopback_without_authentication(command, remedy, tmp_path):
    # Even without the guard nothing could listen: each must first use --data or --http.
    (tmp_path / "file").touch()
    names = {"data": tmp_path / "file" / "data", "tls": issue(tmp_path / "tls", MEMBER_NAME)}
    words = [word.format(**names) for word in command.split()]
    refusal = cairngraph(*words, "--listen=0.0.0.0:0", "--http=nowhere", status=1).stderr
    assert refusal.startswith("error: Refusing to listen beyond loopback")
    assert f"give {remedy}, or accept that with --allow-unauthenticated" in refusal


@pytest.mark.parametrize("listen", LOCAL)
def test_this_machine_alone_needs_nothing(listen):
    assert check_router(listen, keys=False, tls=False, allow_unauthenticated=False) is None
    assert check_router(listen, keys=True, tls=False, allow_unauthenticated=False) is None
    assert check_node(listen, cluster_tls=False, allow_unauthenticated=False) is None


@pytest.mark.parametrize("listen", BEYOND)
def test_a_router_beyond_loopback_needs_keys_or_consent(listen):
    assert check_router(listen, keys=True, tls=True, allow_unauthenticated=False) is None
    assert "unencrypted" in check_router(listen, keys=True, tls=False, allow_unauthenticated=False)
    assert "Anyone" in check_router(listen, keys=False, tls=True, allow_unauthenticated=True)
    with pytest.raises(FailedPrecondition):
        check_router(listen, keys=False, tls=True, allow_unauthenticated=False)


@pytest.mark.parametrize("listen", BEYOND)
def test_a_node_beyond_loopback_needs_mutual_tls_or_consent(listen):
    assert check_node(listen, cluster_tls=True, allow_unauthenticated=False) is None
    assert "Anyone" in check_node(listen, cluster_tls=False, allow_unauthenticated=True)
    with pytest.raises(FailedPrecondition):
        check_node(listen, cluster_tls=False, allow_unauthenticated=False)


def test_a_certificate_without_its_key_never_means_plaintext(tmp_path):
    flags = [f"--data={tmp_path}", "--http=nowhere", f"--tls-cert={issue(tmp_path).chain}"]
    assert "both or neither" in cairngraph("serve", *flags, status=2).stderr


def test_unusable_files_are_named_and_never_quoted(tmp_path):
    good, other = issue(tmp_path / "good"), issue(tmp_path / "other")
    locked = tmp_path / "locked.key"
    locked.write_bytes(
        serialization.load_pem_private_key(good.key.read_bytes(), None).private_bytes(
            PEM, PKCS8, serialization.BestAvailableEncryption(b"passphrase")
        )
    )
    for chain, key, complaint in [
        (good.chain, tmp_path / "absent.key", "cannot read .*absent.key"),
        (good.chain, other.key, "its own private key"),
        (good.key, good.chain, "must be a PEM certificate"),
        (good.chain, locked, "locked.key is encrypted"),
    ]:
        with pytest.raises(InvalidArgument, match=complaint) as raised:
            Certificate(chain, key)
        assert good.key.read_text().splitlines()[1] not in str(raised.value)


def test_a_kind_of_key_that_grpc_clients_cannot_use_is_refused(tmp_path):
    issued = issue(tmp_path, key_type=trustme.KeyType.RSA)
    assert Certificate(issued.chain, issued.key).server_credentials()

    key, name = ed25519.Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=test")
    dates = datetime(2020, 1, 1), datetime(2120, 1, 1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates).sign(key, None)
    issued.chain.write_bytes(certificate.public_bytes(PEM))
    issued.key.write_bytes(key.private_bytes(PEM, PKCS8, serialization.NoEncryption()))
    with pytest.raises(InvalidArgument, match="must be RSA, or ECDSA"):
        Certificate(issued.chain, issued.key)


def test_a_member_that_the_others_would_refuse_does_not_start(tmp_path):
    issue(tmp_path, "node-1.example")
    with pytest.raises(InvalidArgument, match="Hostname mismatch"):
        Certificate.of_cluster(tmp_path)

    issue(tmp_path, MEMBER_NAME, not_before=datetime(2001, 1, 1), not_after=datetime(2002, 1, 1))
    with pytest.raises(InvalidArgument, match="has expired"):
        Certificate.of_cluster(tmp_path)

    issued = issue(tmp_path, MEMBER_NAME)
    trustme.CA().cert_pem.write_to_path(issued.ca)
    with pytest.raises(InvalidArgument, match="unable to get local issuer"):
        Certificate.of_cluster(tmp_path)

    issued.ca.write_bytes(b"")
    with pytest.raises(InvalidArgument, match="holds no PEM certificate"):
        Certificate.of_cluster(tmp_path)


def test_a_clusters_certificate_is_never_made_over(tmp_path):
    make_cluster_tls(tmp_path / "tls")
    key = (tmp_path / "tls/tls.key").read_bytes()
    with pytest.raises(FailedPrecondition, match="exists"):
        make_cluster_tls(tmp_path / "tls")
    assert (tmp_path / "tls/tls.key").read_bytes() == key
    assert [path.name for path in tmp_path.iterdir()] == ["tls"]
