"""Documents in JSON Lines and in Markdown."""

import re
from collections.abc import Sequence
from typing import Any, Final

from cairngraph_core.formats import tagged

LINES_SUFFIXES: Final = (".jsonl", ".ndjson")
_FRONT_MATTER: Final = re.compile(r"---[ \t]*\n((?:[\w-]+:.*\n)(?:.*\n){0,200}?)---[ \t]*(?:\n|$)")
_STATED_TITLE: Final = re.compile(r"^title:(.*)$", re.MULTILINE | re.IGNORECASE)
_HEADING: Final = re.compile(r"\s*(?:#[ \t]+(.+)|(.+)\n=+[ \t]*(?:\n|$))")


def from_line(line: str, id_key: str | None = None, other_key: str = "") -> dict[str, Any]:
    """Return a line of JSON as `add_documents` takes it. Raises ValueError, for the user.

    `other_key` tells that user how to choose an `id_key`.
    """
    try:
        entries = tagged.loads(line)
    except ValueError as error:
        raise ValueError(f"this is not a line of JSON: {error}") from None
    if type(entries) is not dict:
        raise ValueError("each line must be one JSON object, between { and }")
    document_id = _take(entries, [id_key] if id_key else ["id", "_id"])
    if type(document_id) not in (str, int):
        wanted = repr(id_key) if id_key else f"'id' or '_id'{other_key}"
        raise ValueError(f"a document needs a string or an integer under the key {wanted}")
    title, text = _take(entries, ["title"]), _take(entries, ["text"])
    if not isinstance(text, str):
        raise ValueError("a document needs a string under the key 'text'")
    if type(title) not in (str, int, float, type(None)):
        raise ValueError("a document's title must be a string")
    if type(entries.get("properties")) is dict:
        entries |= entries.pop("properties")
    if "title" in entries or "text" in entries:
        raise ValueError("a document has one title and one text, and neither under 'properties'")
    title = "" if title is None else str(title)
    return {"id": str(document_id), "title": title, "text": text, "properties": entries}


def _take(entries: dict[str, Any], names: Sequence[str]) -> object:
    """Remove and return the value under the first of `names` that is a key, in any case."""
    keys = {key.strip().casefold(): key for key in entries} | {key: key for key in entries}
    key = next((keys[name] for name in names if name in keys), None)
    return None if key is None else entries.pop(key)


def markdown_title(text: str) -> str:
    """Return the title in its front matter, or else the heading that it opens with."""
    if front := _FRONT_MATTER.match(text):
        if stated := _STATED_TITLE.search(front[1]):
            return stated[1].strip().strip("\"'")
        text = text[front.end() :]
    heading = _HEADING.match(text.lstrip())
    return re.sub(r"\s#+$", "", (heading[1] or heading[2]).strip()).strip() if heading else ""
