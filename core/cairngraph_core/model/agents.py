"""The fields of agent metadata that mean something to the server. The rest is only kept."""

from collections.abc import Callable
from math import isfinite
from typing import Any, Final, NamedTuple

from msgspec.msgpack import Decoder

from cairngraph.limits import NAME_MAX_BYTES
from cairngraph.values import Properties
from cairngraph_core.model.records import from_extension

AGENT_ID: Final = "agent_id"

decode_metadata: Final[Callable[[bytes], Properties]] = Decoder(
    dict[str, Any], ext_hook=from_extension
).decode


class Agent(NamedTuple):
    """What a writer said about itself. A field of the wrong type counts as missing."""

    id: str
    name: str
    type: str
    confidence: float | None
    processing_time_ms: float | None


def agent_in(metadata: Properties) -> Agent | None:
    agent_id = metadata.get(AGENT_ID)
    if not isinstance(agent_id, str) or not agent_id or "\0" in agent_id:
        return None
    return Agent(
        agent_id,
        _text(metadata.get("agent_name")),
        _text(metadata.get("agent_type")),
        _number(metadata.get("confidence_score")),
        _number(metadata.get("processing_time_ms")),
    )


def _text(value: object) -> str:
    return value[:NAME_MAX_BYTES] if isinstance(value, str) else ""


def _number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if isfinite(value) else None
