"""Installs the last commit as users do, outside the checkout, and runs it: `make check-install`.

Each of the three installs gets a new environment, and two compile Rust, so pytest leaves it alone.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
FREE_PORTS = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]


def run(*command, status=0, env=None):
    result = subprocess.run(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=1800
    )
    if result.returncode != status:
        sys.exit(f"{result.stdout}\n{command} exited with status {result.returncode}")
    return result.stdout


def install(name, requirement, env=None):
    """Return the `cairngraph` command of a new environment that has `requirement`."""
    run(sys.executable, "-m", "venv", name)
    run(
        f"{name}/bin/pip",
        "install",
        "--no-compile",
        "-c",
        "source/constraints.txt",
        requirement,
        env=env,
    )
    return Path(name, "bin/cairngraph").resolve()


def check_demo_and_cluster(command):
    assert "Done" in run(command, "demo")
    data = tempfile.mkdtemp(dir=".")
    up = [command, "cluster", "up", "--data", data, "--log-level", "error", *FREE_PORTS]
    with subprocess.Popen(up, stdout=subprocess.PIPE, text=True) as cluster:
        try:
            target = next(line for line in cluster.stdout if "ready on" in line).split()[-3]
            status = json.loads(run(command, "cluster", "status", "--at", target, "--json"))
            assert [node["up"] for node in status["nodes"]] == [True] * 3
        finally:
            cluster.terminate()
    assert cluster.returncode == 0


def wheel_from_the_sdist():
    run(sys.executable, "-m", "build", "--outdir", "dist", "source")  # the sdist, then its wheel
    (sdist,) = Path("dist").glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        assert any(name.endswith("node/raft/Cargo.toml") for name in archive.getnames())
    (wheel,) = Path("dist").glob("*-cp311-abi3-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "cairngraph_router/console/static/index.html" in archive.namelist()
    check_demo_and_cluster(install("from-wheel", wheel))


def git_url():
    check_demo_and_cluster(install("from-git", f"git+{Path('source').resolve().as_uri()}"))


def no_rust_on_the_path():
    # Other tools may share cargo's folder, so link to everything else.
    tools = Path("tools").resolve()
    tools.mkdir()
    for folder in filter(os.path.isdir, os.get_exec_path()):
        for tool in Path(folder).absolute().iterdir():
            if not tool.name.startswith(("cargo", "rust")) and not os.path.lexists(
                tools / tool.name
            ):
                (tools / tool.name).symlink_to(tool)
    assert shutil.which("cargo", path=tools) is None
    (sdist,) = Path("dist").glob("*.tar.gz")
    command = install("no-rust", sdist, env={**os.environ, "PATH": str(tools)})
    assert "Done" in run(command, "demo")
    assert "Install Rust" in run(command, "cluster", "up", "--data", "x", *FREE_PORTS, status=1)


def main():
    os.environ.pop("PYTHONPATH", None)
    os.environ["HNSWLIB_NO_NATIVE"] = "1"
    with tempfile.TemporaryDirectory(prefix="cairngraph-install-") as scratch:
        os.chdir(scratch)
        # The second build then reuses the compiled dependencies of the first.
        os.environ["CARGO_TARGET_DIR"] = os.path.abspath("target")
        run("git", "clone", "--quiet", REPOSITORY, "source")
        for check in (wheel_from_the_sdist, git_url, no_rust_on_the_path):
            started = time.monotonic()
            check()
            print(f"ok: {check.__name__} ({time.monotonic() - started:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
