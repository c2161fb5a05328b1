"""`cairngraph build`: one build, from its start or from where it was left, to its files."""

import itertools
import logging
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from cairngraph import AsyncGraphEngine
from cairngraph.builder import Build, Builder, BuildEvent, Sandbox
from cairngraph.errors import FailedPrecondition
from cairngraph.genai import Provider
from cairngraph.journey import AsyncJourneyEngine
from cairngraph_ops.agents.equipment import ModelFlags, sandbox_warnings
from cairngraph_ops.formats.words import printable

_INTERRUPTED: Final = 130


@dataclass(frozen=True)
class NewBuild:
    prompt: str
    checkpoints: bool | list[str]
    domain: str | None
    max_reruns: int


@dataclass(frozen=True)
class Job:
    """What the command was asked.

    Attributes:
        new: None resumes the build that has `build_id`.
        decision: For the checkpoint at which that build waits.
        models: None leaves the steps to workers.
    """

    build_id: str
    new: NewBuild | None
    decision: str | None
    models: ModelFlags | None
    sandbox: Sandbox | None
    lease_seconds: float
    to: Path | None
    tell: Callable[[BuildEvent], None]


class _Warnings(logging.Handler):
    """Tells of retries and outages, whose messages may quote a model."""

    def emit(self, record: logging.LogRecord) -> None:
        _note(f"warning: {self.format(record)}")


async def carry_out(engine: AsyncGraphEngine, job: Job) -> None:
    """Raise unless the build is complete. A failed one has its files written first."""
    builder, build_id = Builder(engine), job.build_id
    if job.to:
        _require_new(job.to)
    else:
        _require_writable(Path.cwd())
    logging.basicConfig(format="%(message)s", handlers=[_Warnings()])
    provider = _equip(job) if job.new else None  # with no model, nothing is started
    async with engine:
        if new := job.new:
            await builder.start(
                new.prompt,
                checkpoints=new.checkpoints,
                domain=new.domain,
                max_reruns=new.max_reruns,
                build_id=build_id,
            )
        else:
            build = await builder.status(build_id)
            if build.status in ("running", "waiting", "stalled") and job.decision != "reject":
                provider = _equip(job)
            if job.decision:
                await _decide(engine, build, job.decision)
        signal.signal(signal.SIGINT, lambda *_: _leave(build_id))
        if provider:
            build = await builder.run(
                build_id,
                provider,
                on_event=job.tell,
                sandbox=job.sandbox,
                lease_seconds=job.lease_seconds,
            )
        else:
            await builder.resume(build_id)
            build = await builder.wait(build_id, on_event=job.tell)
        if build.status in ("complete", "failed"):
            try:
                _note(f"Wrote {await _write(builder, build, job.to)}")
            except (OSError, FailedPrecondition) as error:
                raise FailedPrecondition(f"{error}\n{_going_on(build_id)}") from error
    if build.status == "stalled":
        raise FailedPrecondition(f"the build has stalled: {build.problem}\n{_going_on(build_id)}")
    if build.status == "failed":
        raise FailedPrecondition(build.problem or "the build has failed")
    if build.status != "complete":
        raise FailedPrecondition(f"the build was {build.status}")


def _leave(build_id: str) -> None:
    """End without waiting for a model, or for the sandbox, which dies with this process."""
    os.write(2, f"\nInterrupted. {_going_on(build_id)}\n".encode())
    os._exit(_INTERRUPTED)


def _going_on(build_id: str) -> str:
    return (
        f"Its finished steps are kept. To go on, give --resume {build_id} in place of the prompt."
    )


def _equip(job: Job) -> Provider | None:
    if job.models is None:
        return None
    provider = job.models.provider()
    for warning in sandbox_warnings(job.sandbox) if job.sandbox else ():
        _note(f"warning: {warning}")
    return provider


async def _decide(engine: AsyncGraphEngine, build: Build, decision: str) -> None:
    if not build.task_id:
        raise FailedPrecondition(f"{build.build_id} is at no checkpoint: it is {build.status}")
    await AsyncJourneyEngine(engine).resolve_hitl(build.task_id, decision)


def _require_new(path: Path) -> None:
    if os.path.lexists(path):
        raise FailedPrecondition(f"{path} exists: name a new ZIP or folder with --to")
    _require_writable(next(folder for folder in path.absolute().parents if os.path.lexists(folder)))


def _require_writable(folder: Path) -> None:
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise FailedPrecondition(f"{folder} is no folder that can be written to: see --to")


async def _write(builder: Builder, build: Build, to: Path | None) -> Path:
    if to is None:
        endings = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
        paths = (Path(f"{build.project}{ending}.zip") for ending in endings)
        to = next(path for path in paths if not os.path.lexists(path))
    if to.suffix.lower() == ".zip":
        archive = await builder.archive(build.build_id)
        to.parent.mkdir(parents=True, exist_ok=True)
        with to.open("xb") as file:
            file.write(archive)
    else:
        await builder.save(build.build_id, to)
    return to


def _note(text: str) -> None:
    print(printable(text, keeping="\n"), file=sys.stderr, flush=True)
