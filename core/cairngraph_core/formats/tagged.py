"""Values as JSON. What JSON has no type for is an object with one key, its tag.

    {"$bytes": "aGk="}   {"$float": "NaN"}   {"$vector": [0.5, 1.0]}   {"$date": "2024-12-31"}

The other temporal tags are `$time`, `$datetime` and `$duration`. A map whose one key is a tag, or
is a tag behind more dollar signs, gets another dollar sign.
"""

import base64
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any, Final

import msgspec

from cairngraph.errors import InvalidArgument
from cairngraph.iso8601 import format_temporal
from cairngraph.temporal import Date, DateTime, Duration, LocalDateTime, LocalTime, Temporal, Time
from cairngraph.values import Value, Vector
from cairngraph_core.formats import temporals

_TEMPORAL_TAGS: Final[dict[type, str]] = {
    Date: "$date",
    LocalTime: "$time",
    Time: "$time",
    LocalDateTime: "$datetime",
    DateTime: "$datetime",
    Duration: "$duration",
}
# For each tag, the JSON type of its content and what reads that.
_READERS: Final[dict[str, tuple[type, Callable[[Any], Value]]]] = {
    "$bytes": (str, lambda text: base64.b64decode(text, validate=True)),
    "$float": (str, float),
    "$vector": (list, Vector),
    "$date": (str, temporals.parse_date),
    "$time": (str, temporals.parse_time),
    "$datetime": (str, temporals.parse_datetime),
    "$duration": (str, temporals.parse_duration),
}
# Python's parser lets half of a surrogate pair through, and reads 1e999 as infinity. Looking for
# those is slow, so it is done only where this matches.
_DOUBTFUL: Final = re.compile(r"\\u[dD]|[eE]\+?[0-9]{3}")


def dumps(value: Value) -> str:
    return msgspec.json.encode(to_plain(value)).decode()


def loads(text: str) -> Any:
    """Raises ValueError, with a message for the user."""
    try:
        if not _DOUBTFUL.search(text):
            return _DECODER.decode(text)
        value = _CAREFUL_DECODER.decode(text)
        json.dumps(value, ensure_ascii=False, default=repr).encode()
        return value
    except UnicodeError:
        raise ValueError("a string holds a lone surrogate, which is not valid Unicode") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"{error.msg.lower()} at character {error.pos + 1}") from None
    except RecursionError:
        raise ValueError("lists and maps are nested too deeply") from None


def float_text(number: float) -> str:
    """Spell a float so that it reads back exactly, in Python, Java and JavaScript alike."""
    return repr(number) if math.isfinite(number) else json.dumps(number)


def to_plain(value: Value) -> object:
    """Return `value` in the types that JSON has."""
    if isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": float_text(value)}
    if isinstance(value, dict):
        prefix = key_prefix(value)
        return {prefix + key: to_plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [to_plain(item) for item in value]
    if isinstance(value, Vector):
        components = list(value)
        is_finite = math.isfinite(sum(components))
        return {"$vector": components if is_finite else list(map(to_plain, components))}
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, Temporal):
        return {_TEMPORAL_TAGS[type(value)]: format_temporal(value)}
    return None


def from_plain(plain: object) -> Any:
    """Read the tags in JSON that something else has parsed. Raises as `loads` does."""
    return loads(json.dumps(plain))


def key_prefix(entries: Collection[str]) -> str:
    """Return what goes before the keys of a map, so that it is not taken for a tag."""
    return "$" if len(entries) == 1 and _is_like_tag(next(iter(entries))) else ""


def _untagged(pairs: list[tuple[str, Any]]) -> Value:
    if len(pairs) == 1 and _is_like_tag(pairs[0][0]):
        return _read_tag(*pairs[0])
    entries = dict(pairs)
    if len(entries) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {key!r:.60} twice")
    return entries


def _read_tag(tag: str, content: Any) -> Value:
    if tag not in _READERS:
        return {tag[1:]: content}
    content_type, read = _READERS[tag]
    if not isinstance(content, content_type):
        return {tag: content}  # somebody else's convention, such as MongoDB's {"$date": 1}
    try:
        return read(content)
    except (ValueError, InvalidArgument):
        form = " in ISO 8601" if tag in _TEMPORAL_TAGS.values() else ""
        raise ValueError(f"{content!r:.60} is not a {tag}{form}") from None


def _is_like_tag(key: str) -> bool:
    return key.startswith("$") and "$" + key.lstrip("$") in _READERS


def _finite_float(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError(f"{text:.60} is too large for a float")
    return number


_DECODER: Final = json.JSONDecoder(object_pairs_hook=_untagged)
_CAREFUL_DECODER: Final = json.JSONDecoder(object_pairs_hook=_untagged, parse_float=_finite_float)
