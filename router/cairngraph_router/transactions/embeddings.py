"""Holds the vectors that a transaction writes to the indexes of its tenant's schema."""

from collections.abc import Iterable

from cairngraph.errors import CairnGraphError, ResourceExhausted
from cairngraph.internal.v1.state_pb2 import Schema, VectorIndex
from cairngraph.limits import VECTOR_INDEXES_MAX
from cairngraph_core.model.embeddings import EMBEDDING, Space, components, index_labels, spaces_in
from cairngraph_core.model.records import NodeRecord


def check_vectors(
    schema: Schema, records: Iterable[NodeRecord], earlier: dict[str, int]
) -> dict[str, int]:
    """Refuse a vector that does not fit. Return the size of the embeddings under each label.

    `earlier` has those sizes for the transaction's other writes, which fix them for a new label.
    """
    others = [Space.of(index) for index in schema.vector_indexes[:] if index.property]
    by_label: dict[str, Space] | None = None
    dimensions: dict[str, int] = {}
    for row, record in enumerate(records):
        try:
            for space in others:
                if space.label in record.labels and space.property in record.properties:
                    space.check(record.properties[space.property])
            if EMBEDDING not in record.properties:
                continue
            if by_label is None:
                by_label = {label: Space(label, size) for label, size in earlier.items()}
                by_label |= {x.label: x for x in spaces_in(schema) if x.property == EMBEDDING}
            vector = components(record.properties[EMBEDDING])
            for label in index_labels(record):
                space = by_label.get(label) or by_label.setdefault(label, Space(label, len(vector)))
                space.check_dimension(len(space.prepare(vector, EMBEDDING)))
                dimensions[label] = space.dimension
        except CairnGraphError as error:
            error.row = row
            raise
    return dimensions


def first_indexes(schema: Schema, dimensions: dict[str, int]) -> list[VectorIndex]:
    """Return an index for each label whose first embeddings these are."""
    indexed = {index.label for index in schema.vector_indexes if not index.property}
    added = [VectorIndex(label=x, dimension=n) for x, n in dimensions.items() if x not in indexed]
    if added:
        check_room(schema, len(added))
    return added


def check_room(schema: Schema, count: int) -> None:
    if len(schema.vector_indexes) + count > VECTOR_INDEXES_MAX:
        raise ResourceExhausted(
            f"there can be {VECTOR_INDEXES_MAX} vector indexes, and each label that has embeddings"
            " takes one"
        )
