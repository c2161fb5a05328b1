"""Claiming a node, and renewing, releasing and completing the claim."""

import math
import numbers
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from cairngraph._calls import arguments, transactions
from cairngraph._calls.effects import Steps
from cairngraph._calls.filters import Filters, fill_filter
from cairngraph._calls.scope import Scope, new_request_id
from cairngraph.errors import InvalidArgument
from cairngraph.limits import CLAIM_ERROR_MAX_CHARACTERS, CLAIM_MAX_WAIT_SECONDS, LEASE_MAX_SECONDS
from cairngraph.v1.claim_service_pb2 import ClaimNodeResponse
from cairngraph.v1.session_service_pb2 import Call


@dataclass(slots=True)
class Held:
    """What the client knows of a lease."""

    grant: ClaimNodeResponse
    lease_seconds: float
    released: bool = False
    completion: Scope | None = None  # the last transaction that began to complete it

    @property
    def is_finished(self) -> bool:
        committed = self.completion and transactions.state_of(self.completion).commit_timestamp
        return self.released or bool(committed)


def claim(
    scope: Scope,
    filters: Filters,
    lease_seconds: float,
    wait_seconds: float,
    max_attempts: int,
    timeout_seconds: float | None,
) -> Steps[Held | None]:
    call = Call()
    request = call.claim_node
    fill_filter(filters, request.filter)
    request.lease_milliseconds = lease_milliseconds(lease_seconds)
    request.max_attempts = arguments.whole_number(max_attempts, "max_attempts")
    if not request.max_attempts:
        raise InvalidArgument("max_attempts must be at least 1", field="max_attempts")
    request.request_id = new_request_id()
    for milliseconds in waits(wait_seconds):
        request.wait_milliseconds = milliseconds
        seconds = scope.timeout(timeout_seconds) + milliseconds / 1000
        attempt = yield from scope.delivery(call, seconds).run()
        if (grant := attempt.replies[0].claim_node).HasField("claim"):
            return Held(grant, lease_seconds)
    return None


def waits(wait_seconds: float) -> Iterator[int]:
    """Yield how many milliseconds each call may wait, until the time is up."""
    until = time.monotonic() + _seconds(wait_seconds, "wait_seconds", math.inf)
    while True:
        yield math.ceil(1000 * max(0, min(until - time.monotonic(), CLAIM_MAX_WAIT_SECONDS)))
        if time.monotonic() >= until:
            return


def renew(
    scope: Scope, held: Held, lease_seconds: float | None, timeout_seconds: float | None
) -> Steps[None]:
    call = Call()
    call.renew_claim.claim.CopyFrom(held.grant.claim)
    seconds = held.lease_seconds if lease_seconds is None else lease_seconds
    call.renew_claim.lease_milliseconds = lease_milliseconds(seconds)
    attempt = yield from scope.delivery(call, timeout_seconds).run()
    held.grant.expires_at = attempt.replies[0].renew_claim.expires_at


def release(
    scope: Scope,
    held: Held,
    error: str | BaseException | None,
    delay_seconds: float,
    timeout_seconds: float | None,
) -> Steps[None]:
    call = Call()
    request = call.release_claim
    request.claim.CopyFrom(held.grant.claim)
    if error is not None:
        request.error = error_text(error)
    delay_seconds = _seconds(delay_seconds, "delay_seconds", LEASE_MAX_SECONDS)
    request.delay_milliseconds = math.ceil(1000 * delay_seconds)
    yield from scope.delivery(call, timeout_seconds).run()
    held.released = True


def begin_completion(
    scope: Scope,
    held: Held,
    properties: Mapping[str, Any] | None,
    agent_metadata: Mapping[str, Any] | None,
    timeout_seconds: float | None,
) -> Steps[Scope]:
    """Open a transaction whose first write is the hand-off, and return the scope inside it."""
    call = Call()
    request = call.complete_claim
    request.claim.CopyFrom(held.grant.claim)
    arguments.fill_map(properties, request.properties, "properties")
    inner = yield from transactions.begin(scope, agent_metadata, timeout_seconds)
    try:
        yield from inner.write(call, request.options, None, None, None)
    except Exception:
        yield from transactions.leave(inner, failed=True)
        raise
    held.completion = inner
    return inner


def error_text(error: str | BaseException) -> str:
    text = error if isinstance(error, str) else f"{type(error).__name__}: {error}"
    return text[:CLAIM_ERROR_MAX_CHARACTERS].encode(errors="replace").decode()


def lease_milliseconds(seconds: object) -> int:
    milliseconds = math.ceil(1000 * _seconds(seconds, "lease_seconds", LEASE_MAX_SECONDS))
    if not milliseconds:
        raise InvalidArgument("lease_seconds must be above 0", field="lease_seconds")
    return milliseconds


def _seconds(seconds: object, field: str, most: float) -> float:
    if isinstance(seconds, numbers.Real) and 0 <= float(seconds) <= most:
        return float(seconds)
    raise InvalidArgument(f"{field} must be a number from 0 to {most}", field=field)
