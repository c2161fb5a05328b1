"""Claiming and finishing steps and AI dispatches."""

from typing import Unpack

from cairngraph._calls import arguments, claims
from cairngraph._calls.arguments import Names
from cairngraph._calls.effects import Steps
from cairngraph._calls.scope import Scope, new_request_id
from cairngraph.journey import _results
from cairngraph.journey._calls.requests import (
    State,
    Writing,
    code,
    fill_claim,
    fill_maps,
    fill_text,
    fraction,
    send,
    write,
)
from cairngraph.journey._results import Advice, Completion, JourneyInstance, Replay, Step
from cairngraph.v1.journey_pb2 import StepKind
from cairngraph.v1.session_service_pb2 import Call


def claim_step(
    scope: Scope,
    journey_type: str | None = None,
    stages: Names = None,
    *,
    instance_id: str | None = None,
    kind: str = "work",
    lease_seconds: float = 30,
    wait_seconds: float = 0,
    actor: str | None = None,
    timeout_seconds: float | None = None,
) -> Steps[Step | None]:
    """Lease one step, or return None if none is free in `wait_seconds`.

    With `kind="advice"` it is an AI dispatch, which `record_advice` finishes.
    """
    call = Call()
    request = call.claim_step
    fill_text(request, journey_type=journey_type, instance_id=instance_id, actor=actor)
    request.stages.extend(arguments.names(stages, "stages"))
    request.kind = code(StepKind, kind, "kind")
    request.lease_milliseconds = claims.lease_milliseconds(lease_seconds)
    request.request_id = new_request_id()
    for waits in claims.waits(wait_seconds):
        request.wait_milliseconds = waits
        reply = yield from send(scope, call, scope.timeout(timeout_seconds) + waits / 1000)
        if reply.claim_step.HasField("step"):
            return _results.step(reply.claim_step.step, lease_seconds)
    return None


def renew_step(
    scope: Scope,
    step: Step,
    lease_seconds: float | None = None,
    *,
    timeout_seconds: float | None = None,
) -> Steps[int]:
    """Extend a lease, but not the step's timeout, and return when it ends. Raises `LeaseLost`."""
    call = Call()
    fill_claim(call.renew_step, step)
    seconds = step.lease_seconds if lease_seconds is None else lease_seconds
    call.renew_step.lease_milliseconds = claims.lease_milliseconds(seconds)
    return (yield from send(scope, call, timeout_seconds)).renew_step.expires_at


def complete_step(
    scope: Scope,
    step: Step,
    output: State = None,
    *,
    to_stage: str | None = None,
    context: State = None,
    shared_state: State = None,
    share_as: str | None = None,
    notes: str | None = None,
    actor: str | None = None,
    **writing: Unpack[Writing],
) -> Steps[Completion]:
    """Store a step's output and move on, by default by the first transition whose guard holds.

    `share_as` also keeps the output for later runs, in the shared state, stamped with this run's
    id. If the lease has ended it raises `LeaseLost`, and writes nothing.
    """
    call = Call()
    request = call.complete_step
    fill_claim(request, step)
    fill_text(request, to_stage=to_stage, share_as=share_as, notes=notes, actor=actor)
    fill_maps(request, output=output, context=context, shared_state=shared_state)
    done = (yield from write(scope, call, request, writing)).complete_step
    return Completion(_results.instance(done.instance), done.accepted, done.problem or None)


def fail_step(
    scope: Scope,
    step: Step,
    error: str | BaseException,
    *,
    permanent: bool = False,
    reject: bool = False,
    actor: str | None = None,
    **writing: Unpack[Writing],
) -> Steps[JourneyInstance]:
    """End an attempt without an output. Another follows if the contract has retries left.

    None follows if the error is `permanent`, or with `reject`, which takes `on_rejection`.
    """
    call = Call()
    request = call.fail_step
    fill_claim(request, step)
    fill_text(request, error=claims.error_text(error), actor=actor)
    request.permanent, request.reject = bool(permanent), bool(reject)
    reply = yield from write(scope, call, request, writing)
    return _results.instance(reply.fail_step.instance)


def retry_step(
    scope: Scope,
    instance_id: str,
    stage: str | None = None,
    *,
    actor: str | None = None,
    **writing: Unpack[Writing],
) -> Steps[JourneyInstance]:
    """Run again a step that failed with no edge to take, or whose output no guard lets through."""
    call = Call()
    fill_text(call.retry_step, instance_id=instance_id, stage=stage, actor=actor)
    reply = yield from write(scope, call, call.retry_step, writing)
    return _results.instance(reply.retry_step.instance)


def record_advice(
    scope: Scope,
    instance_id: str,
    action_type: str,
    recommended: str | None = None,
    reasoning: str | None = None,
    confidence: float | None = None,
    model: str | None = None,
    *,
    step: Step | None = None,
    actor: str | None = None,
    **writing: Unpack[Writing],
) -> Steps[Advice]:
    """Append an AI_ADVISED edge, and finish the dispatch `step` if one is given.

    `action_type` is "advance", "hold" or "escalate". None moves the instance, and the last opens
    a task.
    """
    call = Call()
    request = call.record_advice
    fill_text(request, instance_id=instance_id, actor=actor)
    fill_text(request.advice, action_type=action_type, recommended=recommended)
    fill_text(request.advice, reasoning=reasoning, model=model)
    if confidence is not None:
        request.advice.confidence = fraction(confidence, "confidence")
    if step is not None:
        fill_claim(request, step)
    recorded = (yield from write(scope, call, request, writing)).record_advice
    return _results.advice(recorded.advice, recorded.task_id)


def replay_pending_ai_dispatches(
    scope: Scope, journey_type: str | None = None, *, timeout_seconds: float | None = None
) -> Steps[Replay]:
    """Make every AI dispatch that has failed, or waits to be retried, ready to be claimed."""
    call = Call()
    fill_text(call.replay_ai_dispatches, journey_type=journey_type)
    counts = (yield from send(scope, call, timeout_seconds)).replay_ai_dispatches
    return Replay(counts.replayed, counts.pending)
