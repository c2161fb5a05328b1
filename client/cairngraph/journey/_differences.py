"""What changed between two definitions. Stages, transitions and assessors are matched by name."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Final

_NAMED_BY: Final = {"stages": "name", "allowed_transitions": "to", "assessors": "name"}


@dataclass(frozen=True, slots=True)
class DefinitionChange:
    """One difference.

    Attributes:
        path: Such as "stages.review.sla.seconds". One that ends at a list is a change of order.
        before: None if it was added, or had its default.
        after: None if it was removed, or has its default.
    """

    path: str
    before: Any
    after: Any

    def __str__(self) -> str:
        if self.before is None:
            return f"+ {self.path}: {self.after!r}"
        if self.after is None:
            return f"- {self.path}: {self.before!r}"
        return f"~ {self.path}: {self.before!r} -> {self.after!r}"


def differences(old: dict[str, Any], new: dict[str, Any]) -> list[DefinitionChange]:
    return list(_in_fields("", old, new))


def _in_fields(prefix: str, old: dict[str, Any], new: dict[str, Any]) -> Iterator[DefinitionChange]:
    for key in old | new:
        path, before, after = prefix + key, old.get(key), new.get(key)
        if key in _NAMED_BY:
            yield from _in_list(path, _by_name(key, before), _by_name(key, after))
        elif isinstance(before, dict) and isinstance(after, dict) and not key.endswith("_schema"):
            yield from _in_fields(f"{path}.", before, after)
        elif repr(before) != repr(after):  # in a schema, true is not 1
            yield DefinitionChange(path, before, after)


def _by_name(key: str, items: list[Any] | None) -> dict[str, dict[str, Any]]:
    spelt_out = ({_NAMED_BY[key]: item} if isinstance(item, str) else item for item in items or ())
    return {item[_NAMED_BY[key]]: item for item in spelt_out}


def _in_list(path: str, old: dict[str, Any], new: dict[str, Any]) -> Iterator[DefinitionChange]:
    # Order has a meaning: the first stage is the start, and transitions are tried in turn.
    reordered = [name for name in old if name in new] != [name for name in new if name in old]
    if reordered or (path == "stages" and list(old)[:1] != list(new)[:1]):
        yield DefinitionChange(path, list(old), list(new))
    for name in old | new:
        if name in old and name in new:
            yield from _in_fields(f"{path}.{name}.", old[name], new[name])
        else:
            yield DefinitionChange(f"{path}.{name}", old.get(name), new.get(name))
