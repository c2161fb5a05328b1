"""Definitions as YAML, JSON, Mermaid and differences, for callers without the SDK.

The SDK's own code does the work, so both say the same. It is loaded when first needed. A large
document can take seconds, so these belong off the event loop.
"""

from typing import TYPE_CHECKING

from cairngraph.v1 import journey_definition_pb2 as pb
from cairngraph.values import to_proto

if TYPE_CHECKING:
    from cairngraph.journey import JourneyDefinition


def read(text: str) -> pb.JourneyDefinition:
    return _form().parse(text).to_message()


def as_yaml(definition: pb.JourneyDefinition) -> str:
    return _form().from_message(definition).to_yaml()


def as_json(definition: pb.JourneyDefinition) -> str:
    return _form().from_message(definition).to_json()


def as_mermaid(definition: pb.JourneyDefinition) -> str:
    return _form().from_message(definition).to_mermaid()


def differences(old: pb.JourneyDefinition, new: pb.JourneyDefinition) -> list[pb.DefinitionChange]:
    messages = []
    for change in _form().from_message(old).diff(_form().from_message(new)):
        messages.append(message := pb.DefinitionChange(path=change.path))
        to_proto(change.before, message.before)
        to_proto(change.after, message.after)
    return messages


def _form() -> type["JourneyDefinition"]:
    from cairngraph.journey import JourneyDefinition

    return JourneyDefinition
