"""Generate the Python stubs from proto/ into client/, or check that they are current."""

import argparse
import os
import sys
import sysconfig
import tempfile
from pathlib import Path

from grpc_tools import protoc

PROTO = Path(__file__).resolve().parent
CLIENT = PROTO.parent / "client"


def generate() -> dict[Path, bytes]:
    """Return the content of every stub, by its path under client/."""
    # protoc finds the mypy-protobuf plugins on PATH, which lacks an environment never activated.
    os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    sources = sorted(PROTO.rglob("*.proto"))
    services = [source for source in sources if source.stem.endswith("_service")]
    with tempfile.TemporaryDirectory() as scratch:
        for files, outputs in (
            (sources, [f"--python_out={scratch}", f"--mypy_out=quiet:{scratch}"]),
            (services, [f"--grpc_python_out={scratch}", f"--mypy_grpc_out=quiet:{scratch}"]),
        ):
            if protoc.main(["protoc", f"-I{PROTO}", *outputs, *map(str, files)]):
                sys.exit("protoc failed")
        return {stub.relative_to(scratch): stub.read_bytes() for stub in find_stubs(Path(scratch))}


def find_stubs(root: Path) -> list[Path]:
    return [*root.rglob("*_pb2*.py"), *root.rglob("*_pb2*.pyi")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a stub is out of date")
    check = parser.parse_args().check
    wanted = generate()
    present = {stub.relative_to(CLIENT): stub.read_bytes() for stub in find_stubs(CLIENT)}
    stale = sorted(path for path in wanted | present if wanted.get(path) != present.get(path))
    if check and stale:
        sys.exit(f"Out of date, run `make stubs`: {', '.join(map(str, stale))}")
    for path in stale:
        if path in wanted:
            (CLIENT / path).write_bytes(wanted[path])
        else:
            (CLIENT / path).unlink()


if __name__ == "__main__":
    main()
