"""The property `embedding`, which is indexed under each of its node's labels."""

from typing import Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cairngraph.errors import InvalidArgument
from cairngraph.internal.v1.state_pb2 import Schema
from cairngraph.limits import VECTOR_MAX_DIMENSION
from cairngraph.values import Value, Vector
from cairngraph_core.model.records import NodeRecord

EMBEDDING: Final = "embedding"

Floats: TypeAlias = NDArray[np.float32]


def index_labels(node: NodeRecord) -> tuple[str, ...]:
    """Return the labels of the indexes that hold `node`. The unlabelled share one, named ""."""
    if EMBEDDING not in node.properties:
        return ()
    return node.labels or ("",)


def components(embedding: Value) -> Floats:
    if isinstance(embedding, Vector):
        return np.frombuffer(embedding.float32_le, "<f4")
    if not isinstance(embedding, list) or any(type(x) not in (int, float) for x in embedding):
        raise InvalidArgument("an embedding is a vector or a list of numbers", field=EMBEDDING)
    if not 0 < len(embedding) <= VECTOR_MAX_DIMENSION:
        raise InvalidArgument(
            f"an embedding has 1 to {VECTOR_MAX_DIMENSION} dimensions, not {len(embedding)}",
            field=EMBEDDING,
        )
    with np.errstate(over="ignore"):  # what overflows becomes infinite, which is refused later
        return np.array(embedding, np.float32)


def unit(vectors: Floats, field: str = EMBEDDING) -> Floats:
    """Scale a vector, or each row of a matrix, to length 1."""
    wide = vectors.astype(np.float64)  # squares of float32 can overflow or vanish
    lengths = np.sqrt(np.einsum("...i,...i", wide, wide))[..., None]
    if not lengths.all():
        raise InvalidArgument(f"{field} is all zeros, so it has no direction", field=field)
    if not np.isfinite(lengths).all():
        raise InvalidArgument(f"{field} holds NaN or a number too large for float32", field=field)
    scaled: Floats = (wide / lengths).astype(np.float32)
    return scaled


def searched_labels(schema: Schema, label: str | None, dimension: int) -> list[str]:
    """Return the indexes that a search covers: `label`'s, or else all that its size fits."""
    meant = [index for index in schema.vector_indexes if label in (None, index.label)]
    fitting = [index.label for index in meant if index.dimension == dimension]
    if meant and not fitting:
        sizes = " or ".join(map(str, sorted({index.dimension for index in meant})))
        whose = "the stored embeddings" if label is None else f"embeddings of label {label!r}"
        raise InvalidArgument(
            f"the query has {dimension} dimensions, but {whose} have {sizes}", field="queries"
        )
    return fitting
