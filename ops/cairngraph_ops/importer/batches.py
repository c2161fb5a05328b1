"""What a file format hands to the loader."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class Nodes:
    node_ids: list[str] | None  # None has them generated
    labels: list[list[str]]  # for each row


@dataclass(frozen=True)
class Edges:
    edge_ids: list[str] | None
    edge_types: list[str]
    source_ids: list[str]
    target_ids: list[str]


@dataclass(frozen=True)
class Batch:
    """The rows of one transaction."""

    rows: Nodes | Edges
    # By name, a value for each row. None leaves the property out.
    properties: Mapping[str, Sequence[object]]
    # The same whenever these rows are read again, wherever in the file they then stand.
    digest: bytes
    path: Path
    # The line, from 1, on which each row starts.
    lines: Sequence[int]
    # What `lines` counts: "row" in a file that has no lines.
    unit: str = "line"


@dataclass(frozen=True)
class Survey:
    """What a source found by checking its file."""

    row_count: int
    # What was decided for the user, such as the types of columns.
    notes: list[str]
    # Those of `Options.named_columns` that the file has.
    named_columns: set[str]


class Source(Protocol):
    """One file of nodes or of edges."""

    @property
    def path(self) -> Path: ...

    def survey(self) -> Survey:
        """Read the whole file and write nothing. Raises InvalidArgument for bad rows."""

    def batches(self) -> Iterator[Batch]:
        """Read the surveyed file again, a batch at a time."""
