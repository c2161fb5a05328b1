"""`build` and `worker`."""

import secrets
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Final

import typer

from cairngraph_ops.cli import flags, options
from cairngraph_ops.cli.flags import flag

_MODELS: Final = "Models"


class Checkpoint(StrEnum):
    PLANNING = "planning"
    DESIGN = "design"
    IMPLEMENTATION = "implementation"
    TESTING = "testing"
    RELEASE = "release"
    ALL = "all"


class Decision(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"


def _switch(name: str, text: str) -> Any:
    variable = f"CAIRNGRAPH_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}/--no-{name}", envvar=variable, help=text)


def _check_lease(seconds: float) -> float:
    from cairngraph.limits import LEASE_MAX_SECONDS

    if not 1 <= seconds <= LEASE_MAX_SECONDS:
        raise typer.BadParameter(f"must be from 1 to {LEASE_MAX_SECONDS}")
    return seconds


Model = Annotated[
    str | None, flag("model", "VENDOR:NAME", "Such as openai:gpt-4o or ollama:llama3.2.", _MODELS)
]
ModelBaseUrl = Annotated[
    str | None, flag("model-base-url", "URL", "Its server, if not the vendor's own.", _MODELS)
]
CheapModel = Annotated[
    str | None, flag("cheap-model", "VENDOR:NAME", "One to try first on simple tasks.", _MODELS)
]
CheapModelBaseUrl = Annotated[
    str | None, flag("cheap-model-base-url", "URL", "The server of that one.", _MODELS)
]
ModelTimeout = Annotated[
    float | None,
    flag("model-timeout-seconds", "N", "For a call and its retries.", _MODELS, show_default="300"),
]
RunCode = Annotated[bool, _switch("run-code", "Run generated tests, in the sandbox.")]
LeaseSeconds = Annotated[
    float,
    flag(
        "lease-seconds", "N", "How long a step waits if this process dies.", callback=_check_lease
    ),
]


def build(
    at: options.At,
    prompt: Annotated[str | None, typer.Argument(metavar="PROMPT", help="What to build.")] = None,
    to: Annotated[
        Path | None,
        flag("to", "PATH", "A new .zip file, or a new folder.", show_default="PROJECT.zip"),
    ] = None,
    resume: Annotated[
        str | None, flag("resume", "ID", "Go on with this build, or fetch it if it has ended.")
    ] = None,
    checkpoints: Annotated[
        list[Checkpoint] | None,
        flag(
            "checkpoint", "PHASE", f"Wait for a person after {', '.join(Checkpoint)}. Repeatable."
        ),
    ] = None,
    decide: Annotated[
        Decision | None, flag("decide", None, "With --resume, decide the checkpoint that waits.")
    ] = None,
    build_id: Annotated[str | None, flag("build-id", "ID", "The id of the new build.")] = None,
    domain: Annotated[str | None, flag("domain", "NAME", "Whose agents to use.")] = None,
    max_reruns: Annotated[
        int, flag("max-reruns", "N", "How often each quality gate may send work back.", min=0)
    ] = 2,
    work: Annotated[bool, _switch("work", "Do the steps here, or leave them to workers.")] = True,
    run_code: RunCode = True,
    lease_seconds: LeaseSeconds = 15,
    model: Model = None,
    model_base_url: ModelBaseUrl = None,
    cheap_model: CheapModel = None,
    cheap_model_base_url: CheapModelBaseUrl = None,
    model_timeout_seconds: ModelTimeout = None,
    as_json: Annotated[bool, flag("json", None, "Print each event as a line of JSON.")] = False,
    tenant: flags.Tenant = None,
    api_key: options.ApiKey = None,
    tls_ca: options.TlsCa = None,
) -> None:
    """Have agents build a project from a prompt, and write its files."""
    if (prompt is None) == (resume is None):
        raise typer.BadParameter("give either a prompt or --resume ID")
    if resume is not None and (checkpoints or domain or build_id):
        raise typer.BadParameter("--checkpoint, --domain and --build-id are for a new build")
    if decide and resume is None:
        raise typer.BadParameter("--decide needs --resume ID")
    import asyncio

    from cairngraph import AsyncGraphEngine
    from cairngraph.builder import Sandbox
    from cairngraph_ops.agents import narration
    from cairngraph_ops.agents.build import Job, NewBuild, carry_out
    from cairngraph_ops.agents.equipment import ModelFlags

    phases = [str(each) for each in checkpoints or ()]
    new = None
    if prompt is not None:
        new = NewBuild(prompt, Checkpoint.ALL in phases or phases, domain, max_reruns)
    models = ModelFlags(
        model, model_base_url, cheap_model, cheap_model_base_url, model_timeout_seconds
    )
    job = Job(
        build_id=resume or build_id or f"build-{secrets.token_hex(8)}",
        new=new,
        decision=decide and str(decide),
        models=models if work else None,
        sandbox=Sandbox() if run_code else None,
        lease_seconds=lease_seconds,
        to=to and to.expanduser(),
        tell=narration.as_json if as_json else narration.as_text,
    )
    asyncio.run(carry_out(AsyncGraphEngine(at, tenant=tenant, api_key=api_key, tls_ca=tls_ca), job))


def worker(
    at: options.At,
    builds: Annotated[bool, _switch("builds", "Do the steps of builds.")] = True,
    advice: Annotated[bool, _switch("advice", "Advise on stages that have advise=True.")] = True,
    journey_type: Annotated[
        str | None, flag("journey-type", "NAME", "Advise only on journeys of this type.")
    ] = None,
    instructions: Annotated[
        str, flag("instructions", "TEXT", "For the advisor, such as a policy to apply.")
    ] = "",
    concurrency: Annotated[
        int, flag("concurrency", "N", "Steps at once, and as much advice.", min=1, max=64)
    ] = 1,
    run_code: RunCode = True,
    lease_seconds: LeaseSeconds = 15,
    model: Model = None,
    model_base_url: ModelBaseUrl = None,
    cheap_model: CheapModel = None,
    cheap_model_base_url: CheapModelBaseUrl = None,
    model_timeout_seconds: ModelTimeout = None,
    http: Annotated[
        str, flag("http", "ADDR", "The address of /metrics, /livez and /readyz. Port 0 is any.")
    ] = "127.0.0.1:0",
    tenant: flags.Tenant = None,
    api_key: options.ApiKey = None,
    tls_ca: options.TlsCa = None,
    log_level: options.LogLevel = options.Level.INFO,
    log_format: options.LogFormat = options.Format.TEXT,
) -> None:
    """Do the steps of a tenant's builds and advise on its journeys, until stopped."""
    if not (builds or advice):
        raise typer.BadParameter("--no-builds and --no-advice together leave nothing to do")
    import asyncio

    from cairngraph import AsyncGraphEngine
    from cairngraph.builder import Sandbox
    from cairngraph_ops.agents.equipment import ModelFlags
    from cairngraph_ops.process.lifecycle import configure_logging

    # It is one tenant's own client, and why a step failed is what its log is read for.
    configure_logging("worker", log_level, as_json=log_format is options.Format.JSON, redacts=False)
    provider = ModelFlags(
        model, model_base_url, cheap_model, cheap_model_base_url, model_timeout_seconds
    ).provider()
    from cairngraph_ops.agents.worker import Duties, serve

    sandbox = Sandbox() if run_code else None
    duties = Duties(builds, advice, journey_type, instructions, concurrency, lease_seconds, sandbox)
    engine = AsyncGraphEngine(at, tenant=tenant, api_key=api_key, tls_ca=tls_ca)
    asyncio.run(serve(engine, provider, duties, http))
