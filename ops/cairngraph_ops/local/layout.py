"""The size of a local cluster, which its directory remembers."""

from pathlib import Path
from typing import Final

import msgspec

from cairngraph.errors import FailedPrecondition
from cairngraph_ops.process.directory import CLUSTER_FILE, IDENTITY_FILE
from cairngraph_ops.syncing import sync_directory, sync_file

_FORMAT: Final = 1
_NODES_DEFAULT: Final = 3
_SHARDS_DEFAULT: Final = 4


class Layout(msgspec.Struct, frozen=True):
    format: int
    nodes: int
    shards: int


def settle_layout(data: Path, nodes: int | None, shards: int | None) -> Layout:
    """Return the layout of `data`, recording it if new. None accepts what is there."""
    path = data / CLUSTER_FILE
    if not path.exists():
        if (data / IDENTITY_FILE).exists():
            raise FailedPrecondition(
                f"{data} holds a single server's data: run `cairngraph serve` on it, "
                "or give the cluster another directory"
            )
        _write(path, Layout(_FORMAT, nodes or _NODES_DEFAULT, shards or _SHARDS_DEFAULT))
    try:
        layout = msgspec.json.decode(path.read_bytes(), type=Layout)
    except msgspec.DecodeError as error:
        raise FailedPrecondition(f"{path} is damaged: {error}") from error
    if layout.format != _FORMAT:
        raise FailedPrecondition(f"{path} has format {layout.format}: it needs a newer CairnGraph")
    if nodes not in (None, layout.nodes) or shards not in (None, layout.shards):
        raise FailedPrecondition(
            f"{data} was made with --nodes {layout.nodes} --shards {layout.shards}, which cannot "
            "change: leave those flags out, or use another directory"
        )
    return layout


def _write(path: Path, layout: Layout) -> None:
    draft = path.with_suffix(".new")
    with draft.open("wb") as file:
        file.write(msgspec.json.encode(layout) + b"\n")
        sync_file(file)
    draft.replace(path)
    sync_directory(path.parent)
