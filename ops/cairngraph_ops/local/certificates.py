"""Makes the folder that `--cluster-tls` takes, for a cluster whose owner has no CA to hand.

All members share the one certificate. The CA's key is never written, so nothing else can be signed,
and whoever can read the folder is a member. It is a secret like any other, and does not expire.
"""

import os
import secrets
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Final

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from cairngraph.errors import FailedPrecondition
from cairngraph_core.rpc.tls import CA_FILE, CERTIFICATE_FILE, KEY_FILE, MEMBER_NAME
from cairngraph_ops.syncing import sync_directory, sync_file

# No setting of a clock can lock a cluster out of itself. The second is RFC 5280's "no expiry".
_VALID_FROM: Final = datetime(1970, 1, 1, tzinfo=UTC)
_VALID_UNTIL: Final = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)


def make_cluster_tls(folder: Path) -> None:
    """Make `folder`, for its owner alone. After a crash it is either whole or absent."""
    if folder.exists():
        raise FailedPrecondition(f"{folder} exists; name a new folder")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir(mode=0o700)
        for name, contents in _generate().items():
            with open(os.open(draft / name, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.write(contents)
                sync_file(file)
        sync_directory(draft)
        draft.rename(folder)
    sync_directory(folder.parent)


def _generate() -> dict[str, bytes]:
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    # Its own name, since a CA file holds two of these while one replaces the other.
    ca_name = f"CairnGraph cluster {secrets.token_hex(8)}"

    def draft(name: str, subject_key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        public, is_ca = subject_key.public_key(), subject_key is ca_key
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key())
        usage = x509.KeyUsage(
            digital_signature=True,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            key_cert_sign=is_ca,
            crl_sign=False,
            encipher_only=False,
            decipher_only=False,
        )
        return (
            x509.CertificateBuilder()
            .issuer_name(_name(ca_name))
            .subject_name(_name(name))
            .public_key(public)
            .serial_number(x509.random_serial_number())
            .not_valid_before(_VALID_FROM)
            .not_valid_after(_VALID_UNTIL)
            .add_extension(x509.BasicConstraints(is_ca, None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
            .add_extension(signer, critical=False)
        )

    purposes = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    member = (
        draft(MEMBER_NAME, key)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(MEMBER_NAME)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage(purposes), critical=False)
    )
    return {
        CA_FILE: draft(ca_name, ca_key).sign(ca_key, hashes.SHA256()).public_bytes(Encoding.PEM),
        CERTIFICATE_FILE: member.sign(ca_key, hashes.SHA256()).public_bytes(Encoding.PEM),
        KEY_FILE: key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
    }


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
