"""Vector and text indexes as entries of a schema: making them, and listing them with the others.

Making or dropping one is a single change of schema, for `Buffer.edit_schema`. Servers fill an
index from their stores when a search first needs it.
"""

from cairngraph.errors import AlreadyExists, FailedPrecondition, InvalidArgument, ResourceExhausted
from cairngraph.internal.v1.state_pb2 import Schema, TextIndex, VectorIndex
from cairngraph.limits import NAME_MAX_BYTES, TEXT_INDEXES_MAX
from cairngraph.v1.graph_pb2 import OPERATOR_EQUAL, Comparison, Filter, FilterList
from cairngraph.v1.search_service_pb2 import (
    INDEX_KIND_PROPERTY,
    INDEX_KIND_TEXT,
    INDEX_KIND_VECTOR,
    Index,
)
from cairngraph_core.model import journeys
from cairngraph_core.model.embeddings import Space
from cairngraph_router.transactions.embeddings import check_room
from cairngraph_router.transactions.transaction import Transaction


def made_up_name(*parts: str) -> str:
    return "_".join(filter(None, parts)).encode()[:NAME_MAX_BYTES].decode(errors="ignore")


def describe(index: VectorIndex | TextIndex) -> Index:
    if isinstance(index, TextIndex):
        return Index(
            name=index.name,
            kind=INDEX_KIND_TEXT,
            label=index.label,
            properties=index.properties,
            language=index.language,
        )
    space = Space.of(index)
    return Index(
        name=index.name or made_up_name(space.label, space.property, "vector"),
        kind=INDEX_KIND_VECTOR,
        label=space.label,
        properties=[space.property],
        dimension=space.dimension,
        metric=space.metric,
    )


def indexes_in(schema: Schema) -> list[Index]:
    """Return the indexes of every kind, in order of name."""
    indexes = [
        Index(name=x.name, kind=INDEX_KIND_PROPERTY, label=x.label, properties=x.properties)
        for x in schema.property_indexes
        if not x.unique
    ]
    indexes += [*map(describe, schema.vector_indexes), *map(describe, schema.text_indexes)]
    return sorted(indexes, key=lambda index: index.name)


def check_name_is_free(schema: Schema, name: str) -> None:
    """Indexes of every kind share one set of names with constraints."""
    if name in [x.name for x in indexes_in(schema)] + [x.name for x in schema.property_indexes]:
        raise AlreadyExists(f"the name {name!r} is taken", field="name")


def add_vector_index(schema: Schema, wanted: VectorIndex, *, if_not_exists: bool) -> Index:
    """Return the index that `schema` now has for that label and property."""
    if wanted.label in journeys.LABELS:
        raise InvalidArgument(
            f"the label {wanted.label!r} is for the records of journeys, which have no vectors",
            field="label",
        )
    for index in schema.vector_indexes:
        if (index.label, index.property) == (wanted.label, wanted.property):
            if index.name:
                is_same = Space.of(index) == Space.of(wanted)
                return _existing(describe(index), is_same=is_same, if_not_exists=if_not_exists)
            schema.vector_indexes.remove(index)  # nobody asked for that one
            break
    check_name_is_free(schema, wanted.name)
    check_room(schema, 1)
    schema.vector_indexes.append(wanted)
    return describe(wanted)


def add_text_index(schema: Schema, wanted: TextIndex, *, if_not_exists: bool) -> Index:
    """Return the index that `schema` now has for that label."""
    for index in schema.text_indexes:
        if index.label == wanted.label:
            is_same = {*index.properties} == {*wanted.properties}
            is_same &= index.language == wanted.language
            return _existing(describe(index), is_same=is_same, if_not_exists=if_not_exists)
    check_name_is_free(schema, wanted.name)
    if len(schema.text_indexes) >= TEXT_INDEXES_MAX:
        raise ResourceExhausted(f"there can be {TEXT_INDEXES_MAX} text indexes")
    schema.text_indexes.append(wanted)
    return describe(wanted)


def _existing(index: Index, *, is_same: bool, if_not_exists: bool) -> Index:
    if is_same and if_not_exists:
        return index
    advice = "" if is_same else ", and is defined otherwise; drop it first"
    raise AlreadyExists(
        f"index {index.name!r} on :{index.label}({', '.join(index.properties)}) already exists"
        + advice
    )


async def check_fit(transaction: Transaction, space: Space) -> None:
    """Refuse an index that a node does not fit. Validating this read could starve it."""
    absent = Filter(comparison=Comparison(path=[space.property], operator=OPERATOR_EQUAL))
    terms = [Filter(label=space.label), Filter(negation=absent)]
    snapshot = await transaction.snapshot()
    async for nodes in snapshot.nodes(Filter(all_of=FilterList(filters=terms))):
        for node in nodes:
            try:
                space.check(node.record.properties[space.property])
            except InvalidArgument as misfit:
                raise FailedPrecondition(
                    f"node {node.id!r} would not fit the index: {misfit.message}",
                    field=space.property,
                    entity_id=node.id,
                ) from None
