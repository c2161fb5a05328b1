"""A whole definition, and the forms that it can take."""

import json
import numbers
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec

from cairngraph import limits
from cairngraph.errors import InvalidArgument
from cairngraph.journey import _documents, _messages
from cairngraph.journey._diagram import draw
from cairngraph.journey._differences import DefinitionChange, differences
from cairngraph.journey._specs import Spec, StageSpec
from cairngraph.v1 import journey_definition_pb2 as pb


class JourneyDefinition(Spec, eq=False):
    """A journey's stages, of which the first is where it starts.

    Two are equal if they mean the same, whatever their versions. Nothing here needs a server, and
    so nothing here checks soundness: `JourneyEngine.check_definition` does.

    Attributes:
        version: From 1, once the server has stored it.
    """

    journey_type: str
    stages: list[StageSpec]
    description: str | None = None
    version: Annotated[int, msgspec.Meta(ge=1, lt=2**32)] | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read YAML or JSON."""
        return cls.from_dict(_documents.read(text))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file of YAML or JSON."""
        with Path(path).open("rb") as file:
            data = file.read(4 * limits.JOURNEY_MAX_BYTES + 4)
        try:
            return cls.parse(data.decode(json.detect_encoding(data)))
        except UnicodeDecodeError as error:
            message = f"{path}: byte {error.start} is not valid text. Save the file as UTF-8."
            raise InvalidArgument(message, field="document") from None
        except InvalidArgument as error:
            raise InvalidArgument(f"{path}: {error.message}", field=error.field) from None

    @classmethod
    def from_dict(cls, fields: object) -> Self:
        try:
            return msgspec.convert(fields, cls, strict=False)  # so that 2.0 and "2" are both 2
        except (msgspec.ValidationError, UnicodeError) as error:
            raise _malformed(error) from None

    def to_dict(self) -> dict[str, Any]:
        """Return it in its shortest spelling, with every time in seconds."""
        fields: dict[str, Any] = msgspec.to_builtins(self.from_message(self.to_message()))
        fields["stages"] = fields.pop("stages")  # last, where they are easiest to read
        return fields

    def to_yaml(self) -> str:
        return _documents.write_yaml(self.to_dict())

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, ensure_ascii=False) + "\n"

    def to_mermaid(self) -> str:
        """Return a flowchart. Names and guards are escaped, so they show as the text they are."""
        return draw(self.from_message(self.to_message()).stages)

    def diff(self, newer: "JourneyDefinition") -> list[DefinitionChange]:
        """Return what changes from this definition to another."""
        return differences(self.to_dict() | {"version": 0}, newer.to_dict() | {"version": 0})

    @classmethod
    def from_message(cls, message: pb.JourneyDefinition) -> Self:
        stages = list(map(_messages.stage_from_message, message.stages))
        description, version = message.description or None, message.version or None
        return cls(message.journey_type, stages, description, version)

    def to_message(self) -> pb.JourneyDefinition:
        try:
            # Constructors check no types. Going by way of plain values does.
            checked = self.from_dict(msgspec.to_builtins(self, enc_hook=_plain))
            return pb.JourneyDefinition(
                journey_type=checked.journey_type,
                stages=map(_messages.stage_to_message, checked.stages),
                description=checked.description or "",
                version=checked.version or 0,
            )
        except (TypeError, UnicodeError, RecursionError) as error:
            raise _malformed(error) from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, JourneyDefinition) and not self.diff(other)


def _plain(value: object) -> object:
    """Return the built-in form of a value that msgspec does not know, such as numpy's."""
    match value:
        case str():
            return str(value)
        case numbers.Integral():
            return int(value)
        case numbers.Real():
            return float(value)
        case Mapping():
            return dict(value)
        case Iterable():
            return list(value)
    raise TypeError(f"it cannot hold a {type(value).__name__}")


def _malformed(error: Exception) -> InvalidArgument:
    return InvalidArgument(f"The definition is malformed: {error!s:.500}", field="definition")
