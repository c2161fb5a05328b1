"""Certificates made while the tests run, so that no private key is ever committed."""

from dataclasses import dataclass
from pathlib import Path

import trustme


@dataclass(frozen=True)
class Issued:
    """A certificate, its key and its CA, in a folder such as `--cluster-tls` takes."""

    folder: Path

    chain = property(lambda self: self.folder / "tls.crt")
    key = property(lambda self: self.folder / "tls.key")
    ca = property(lambda self: self.folder / "ca.crt")

    @property
    def variables(self):
        """What makes a server show it to clients."""
        return {"CAIRNGRAPH_TLS_CERT": str(self.chain), "CAIRNGRAPH_TLS_KEY": str(self.key)}


def issue(folder, name="127.0.0.1", ca=None, **options):
    """Write a certificate for `name` over whatever is in `folder`, from a new CA unless given."""
    ca = ca or trustme.CA()
    certificate, issued = ca.issue_cert(name, **options), Issued(folder)
    folder.mkdir(exist_ok=True)
    issued.chain.write_bytes(b"".join(part.bytes() for part in certificate.cert_chain_pems))
    certificate.private_key_pem.write_to_path(issued.key)
    ca.cert_pem.write_to_path(issued.ca)
    return issued
