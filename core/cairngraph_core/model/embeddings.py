"""Vector indexes: which vectors each holds, and how it scores them.

The property `embedding` is indexed under each of its node's labels without being asked for.
"""

from collections.abc import Collection, Iterable
from math import inf, sqrt
from typing import Final, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cairngraph.errors import FailedPrecondition, InvalidArgument
from cairngraph.internal.v1.state_pb2 import Schema, VectorIndex
from cairngraph.limits import VECTOR_MAX_DIMENSION
from cairngraph.v1.search_service_pb2 import METRIC_COSINE, METRIC_L2, Metric
from cairngraph.values import Value, Vector
from cairngraph_core.model.records import NodeRecord

EMBEDDING: Final = "embedding"
EMBEDDING_MODEL: Final = "_embedding_model"  # where a node may name the model of its embedding
QUERY: Final = "query_embedding"
DOCUMENT: Final = "Document"  # the label of nodes whose vectors may be those of their chunks
_UNSCALED_MAX: Final = 1e16  # squared, and summed over a vector, it stays within float32

Floats: TypeAlias = NDArray[np.float32]


class Space(NamedTuple):
    """What a vector index holds."""

    label: str
    dimension: int
    property: str = EMBEDDING
    metric: Metric.ValueType = METRIC_COSINE

    @classmethod
    def of(cls, index: VectorIndex) -> "Space":
        property_name, metric = index.property or EMBEDDING, index.metric or METRIC_COSINE
        return cls(index.label, index.dimension, property_name, metric)

    def prepare(self, vectors: Floats, field: str) -> Floats:
        """Return a vector, or the rows of a matrix, in the form in which they are compared."""
        if self.metric == METRIC_COSINE:
            return unit(vectors, field)
        if not (np.abs(vectors) <= _UNSCALED_MAX).all():
            message = f"{field} holds NaN or a number beyond {_UNSCALED_MAX:.0e}"
            raise InvalidArgument(message, field=field)
        return vectors

    def check(self, value: Value) -> Floats:
        """Return a node's value, prepared, or else say why it does not fit."""
        vector = self.prepare(components(value, self.property), self.property)
        self.check_dimension(len(vector))
        return vector

    def check_dimension(self, dimension: int) -> None:
        if dimension != self.dimension:
            whose = f"label {self.label!r}" if self.label else "nodes with no label"
            raise InvalidArgument(
                f"the {self.property} has {dimension} dimensions, but those of {whose} have"
                f" {self.dimension}",
                field=self.property,
            )

    def vector_of(self, node: NodeRecord) -> Floats | None:
        """Return what the index holds for a node. A value older than the index may not fit it."""
        if self.property not in node.properties or self.label not in index_labels(node):
            return None
        try:
            return self.check(node.properties[self.property])
        except InvalidArgument:
            return None


def spaces_in(schema: Schema) -> list[Space]:
    return list(map(Space.of, schema.vector_indexes))


def index_labels(node: NodeRecord) -> tuple[str, ...]:
    """Return the labels under which a node is indexed. The unlabelled share one, named ""."""
    return node.labels or ("",)


def components(embedding: Value, field: str = EMBEDDING) -> Floats:
    if isinstance(embedding, Vector):
        return np.frombuffer(embedding.float32_le, "<f4")
    what = "an embedding" if field == EMBEDDING else field
    if not isinstance(embedding, list) or any(type(x) not in (int, float) for x in embedding):
        raise InvalidArgument(f"{what} is a vector or a list of numbers", field=field)
    if not 0 < len(embedding) <= VECTOR_MAX_DIMENSION:
        raise InvalidArgument(
            f"{what} has 1 to {VECTOR_MAX_DIMENSION} dimensions, not {len(embedding)}", field=field
        )
    with np.errstate(over="ignore"):  # what overflows becomes infinite, which is refused later
        return np.array(embedding, np.float32)


def unit(vectors: Floats, field: str = EMBEDDING) -> Floats:
    """Scale a vector, or each row of a matrix, to length 1."""
    wide = vectors.astype(np.float64)  # squares of float32 can overflow or vanish
    if wide.size == wide.shape[-1] and 0 < (square := float(np.vdot(wide, wide))) < inf:
        return (wide / sqrt(square)).astype(np.float32)  # one good vector, at a third of the cost
    lengths = np.sqrt(np.einsum("...i,...i", wide, wide))[..., None]
    if not lengths.all():
        raise InvalidArgument(f"{field} is all zeros, so it has no direction", field=field)
    if not np.isfinite(lengths).all():
        raise InvalidArgument(f"{field} holds NaN or a number too large for float32", field=field)
    scaled: Floats = (wide / lengths).astype(np.float32)
    return scaled


def similarities(metric: Metric.ValueType, queries: Floats, vectors: Floats) -> Floats:
    """Score prepared vectors, in a row for each query. Higher is better."""
    if metric != METRIC_L2:
        return queries @ vectors.T
    return np.stack([0 - np.linalg.norm(vectors - query, axis=1) for query in queries])


def searched_spaces(
    spaces: Iterable[Space], labels: Collection[str], property_name: str, dimension: int
) -> list[Space]:
    """Return the indexes that a search covers: those of `labels`, or of all, that its size fits."""
    meant = [x for x in spaces if x.property == property_name and (x.label in labels or not labels)]
    fitting = [space for space in meant if space.dimension == dimension]
    if not meant and property_name != EMBEDDING:
        raise FailedPrecondition(
            f"no vector index covers the property {property_name!r} of these nodes; make one with"
            " create_vector_index",
            field="property",
        )
    if meant and not fitting:
        sizes = " or ".join(map(str, sorted({space.dimension for space in meant})))
        whose = f"embeddings of label {meant[0].label!r}" if len(labels) == 1 else None
        raise InvalidArgument(
            f"the query has {dimension} dimensions, but {whose or 'the stored embeddings'} have"
            f" {sizes}",
            field="queries",
        )
    if len(fitting) > 1 and len({space.metric for space in fitting}) > 1:
        raise InvalidArgument(
            "the indexes that fit the query have different metrics, whose scores cannot be"
            " compared; give a label",
            field="label",
        )
    return fitting
