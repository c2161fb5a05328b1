"""Installs and finds the other databases.

A peers directory holds one environment per peer. In it, `bin/` has the server and `client-*/` has
the Python client, which is kept out of the user's own environment.
"""

import importlib
import importlib.util
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cairngraph_ops.bench.processes import BenchError, run


@dataclass(frozen=True)
class Peer:
    name: str  # of its environment
    install_server: Callable[[Path], None]  # into the environment given
    server_file: str  # a glob under the environment, which matches once the server is installed
    client_packages: tuple[str, ...]
    client_module: str

    def home(self, peers: Path) -> Path:
        return peers / self.name

    def activate(self, peers: Path) -> bool:
        """Makes the client importable, and tells whether both it and the server are there."""
        client = str(self._client_directory(peers))
        # Last on the path, so that its copies of grpcio and protobuf never replace ours.
        if client not in sys.path:
            sys.path.append(client)
        importlib.invalidate_caches()
        return self._has_server(peers) and importlib.util.find_spec(self.client_module) is not None

    def install(self, peers: Path) -> None:
        """Installs whichever of the server and the client is missing."""
        if not self._has_server(peers):
            peers.mkdir(parents=True, exist_ok=True)
            self.install_server(self.home(peers))
        if not self.activate(peers):
            target = self._client_directory(peers)
            run([sys.executable, "-m", "pip", "install", "--target", target, *self.client_packages])

    def _has_server(self, peers: Path) -> bool:
        return any(self.home(peers).glob(self.server_file))

    def _client_directory(self, peers: Path) -> Path:
        return self.home(peers) / f"client-{sys.implementation.cache_tag}"


def install_from_conda_forge(home: Path, *packages: str) -> None:
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        raise BenchError(
            f"installing {' and '.join(packages)} needs micromamba, mamba or conda on PATH"
        )
    run([conda, "create", "-y", "-p", home, "--override-channels", "-c", "conda-forge", *packages])


def install_from_pypi(home: Path, python: tuple[int, int], *packages: str) -> None:
    """Installs into a new environment whose Python is at least the version given."""
    if sys.version_info >= python:
        run([sys.executable, "-m", "venv", home])
    else:
        install_from_conda_forge(home, "python={}.{}".format(*python), "pip")
    run([home / "bin" / "python", "-m", "pip", "install", *packages])
