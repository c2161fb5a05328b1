"""What a `Document` node says."""

from hashlib import blake2b
from typing import NamedTuple

from cairngraph_core.model.embeddings import DOCUMENT
from cairngraph_core.model.records import NodeRecord
from cairngraph_router.routing.entities import Version


class Content(NamedTuple):
    title: str
    text: str

    def digest(self) -> str:
        return digest_of(f"{len(self.title)}:{self.title}{self.text}")


def content_of(node: Version[NodeRecord] | None) -> Content | None:
    """Return None for anything but a `Document` that has a text."""
    if node is None or DOCUMENT not in node.record.labels:
        return None
    title, text = node.record.properties.get("title"), node.record.properties.get("text")
    return Content(title if isinstance(title, str) else "", text) if isinstance(text, str) else None


def digest_of(text: str) -> str:
    return blake2b(text.encode(), digest_size=16).hexdigest()
