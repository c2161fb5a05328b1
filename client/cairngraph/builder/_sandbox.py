"""Runs untrusted programs under bubblewrap. Where that cannot be done, they are not run.

A program gets its own namespaces, an empty environment, the system's programs and libraries to
read, and its files in memory. The files arrive on standard input, so no folder of the host is
ever shared for writing.
"""

import contextlib
import io
import os
import select
import shutil
import subprocess
import tarfile
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Final

from cairngraph.builder._project import require_safe_files
from cairngraph.builder._system_calls import seccomp_filter
from cairngraph.errors import FailedPrecondition, InvalidArgument

PROJECT_FOLDER: Final = "/project"  # where a program finds its files, and starts

_MIB: Final = 1024 * 1024
_PATH: Final = "/usr/local/bin:/usr/bin:/bin"
_SYSTEM: Final = (
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64"),
    *("/usr/local/bin", "/usr/local/lib", "/usr/share/nodejs", "/usr/share/zoneinfo"),
)
_NOBODY: Final = 65534
_READY: Final = b"the sandbox is ready\n"
_POLL_SECONDS: Final = 0.1


class SandboxUnavailable(FailedPrecondition):
    """The program was not run: bubblewrap or the program is missing, or the system refuses."""


@dataclass(frozen=True, slots=True)
class SandboxRun:
    """How a program ended.

    Attributes:
        output: Its standard output and error, together.
        exceeded: "time", "memory" or "output", if it was stopped for that.
    """

    exit_status: int
    output: str
    exceeded: str | None = None


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    """The caps on one run.

    Attributes:
        memory_bytes: For each process, and for all of them together, which is sampled.
        processes: Threads count too.
        folder_bytes: For each of /project, /tmp and /dev/shm, which are all that it can write to.
    """

    seconds: float = 60
    memory_bytes: int = 512 * _MIB
    processes: int = 64
    folder_bytes: int = 64 * _MIB
    output_bytes: int = 1 * _MIB

    def __post_init__(self) -> None:
        for name, cap in vars(self).items():
            if not (isinstance(cap, int | float if name == "seconds" else int) and cap > 0):
                raise InvalidArgument(f"{name} must be a number above 0", field=name)

    def run(self, command: Sequence[str], files: Mapping[str, str]) -> SandboxRun:
        """Run `command` in a folder that holds `files`, and block until it ends."""
        try:
            require_safe_files(files)
        except ValueError as error:
            raise InvalidArgument(str(error), field="files") from None
        if not shutil.which(command[0], path=_PATH):
            raise SandboxUnavailable(f"there is no {command[0]} in {_PATH}")
        with tempfile.TemporaryFile() as packed:
            _pack(files, packed)
            with self._start(command, packed) as process:
                try:
                    output, exceeded = self._watch(process)
                finally:
                    process.kill()  # and its namespace ends, with every process in it
        _, ready, printed = output.partition(_READY)
        if not ready:
            reason = output.decode(errors="replace").strip() or f"it passed its cap on {exceeded}"
            raise SandboxUnavailable(f"the sandbox did not start: {reason}")
        return SandboxRun(process.returncode, printed.decode(errors="replace"), exceeded)

    def _start(self, command: Sequence[str], packed: IO[bytes]) -> subprocess.Popen[bytes]:
        if not (bubblewrap := shutil.which("bwrap")):
            raise SandboxUnavailable("bubblewrap (bwrap) is not installed")
        if not (program := seccomp_filter(machine := os.uname().machine)):
            raise SandboxUnavailable(f"the sandbox is for x86_64 and aarch64, and not {machine}")
        reader, writer = os.pipe()
        with open(writer, "wb") as pipe:
            pipe.write(program)
        is_root = os.geteuid() == 0  # whom the kernel exempts from the cap on processes
        try:
            return subprocess.Popen(
                [bubblewrap, "--seccomp", str(reader), *self._walls(), *self._launcher(), *command],
                pass_fds=[reader],
                stdin=packed,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd="/",
                env={"PATH": _PATH, "HOME": "/tmp", "LANG": "C.UTF-8"},
                user=_NOBODY if is_root else None,
                group=_NOBODY if is_root else None,
                extra_groups=[] if is_root else None,
            )
        except OSError as error:
            raise SandboxUnavailable(f"the sandbox did not start: {error}") from None
        finally:
            os.close(reader)

    def _walls(self) -> list[str]:
        options = ["--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"]
        options += ["--die-with-parent", "--new-session", "--hostname", "sandbox"]
        for folder in _SYSTEM:
            options += ["--ro-bind-try", folder, folder]
        options += ["--proc", "/proc", "--dev", "/dev"]
        for folder in (PROJECT_FOLDER, "/tmp", "/dev/shm"):
            options += ["--size", str(self.folder_bytes), "--tmpfs", folder]
        options += ["--remount-ro", "/dev", "--remount-ro", "/"]
        return [*options, "--chdir", PROJECT_FOLDER, "--"]

    def _launcher(self) -> list[str]:
        # Data, and not address space, of which Node reserves gigabytes that it never touches.
        caps = [f"--data={self.memory_bytes}", f"--nproc={self.processes}"]
        caps += [f"--fsize={self.folder_bytes}", "--nofile=256", "--core=0"]
        unpack = f'tar -xf - && echo {_READY.decode().strip()} && exec "$@" </dev/null'
        return ["prlimit", *caps, "--", "sh", "-c", unpack, "sh"]

    def _watch(self, process: subprocess.Popen[bytes]) -> tuple[bytes, str | None]:
        assert process.stdout
        output, pipe = b"", process.stdout.fileno()
        deadline, next_sample = time.monotonic() + self.seconds, time.monotonic() + _POLL_SECONDS
        waiting = select.poll()
        waiting.register(pipe, select.POLLIN)
        while (now := time.monotonic()) < deadline:
            if now >= next_sample:
                if _resident_bytes(process.pid) > self.memory_bytes:
                    return output, "memory"
                next_sample = now + _POLL_SECONDS
            if not waiting.poll(1000 * _POLL_SECONDS):
                continue
            if chunk := os.read(pipe, 65536):
                output += chunk
                if len(output) > self.output_bytes:
                    return output[: self.output_bytes], "output"
                continue
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
                return output, None
        return output, "time"


def _pack(files: Mapping[str, str], into: IO[bytes]) -> None:
    with tarfile.open(fileobj=into, mode="w") as archive:
        for path, text in files.items():
            entry, content = tarfile.TarInfo(path), text.encode()
            entry.size, entry.mtime = len(content), int(time.time())
            archive.addfile(entry, io.BytesIO(content))
    into.seek(0)


def _resident_bytes(ancestor: int) -> int:
    """Return the memory of a process and its descendants. In a namespace, orphans stay those."""
    children, pages = defaultdict(list), {}
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with contextlib.suppress(OSError, IndexError):  # it has ended
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            pages[pid] = int(fields[21])
            children[int(fields[1])].append(pid)
    family = [ancestor]
    for pid in family:
        family += children.pop(pid, [])
    return sum(pages.get(pid, 0) for pid in family) * os.sysconf("SC_PAGE_SIZE")
