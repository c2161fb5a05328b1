"""Embeddings, and a tenant's settings for retrieval."""

from __future__ import annotations

from typing import Any, Final

from msgspec.structs import replace

from cairngraph import limits
from cairngraph.errors import InvalidArgument, PermissionDenied
from cairngraph.v1 import retrieval_service_pb2 as pb
from cairngraph.values import Properties
from cairngraph_core.model.own_graphs import CLUSTER_GRAPH
from cairngraph_router.access.grants import EVERYWHERE
from cairngraph_router.documents.content import digest_of
from cairngraph_router.documents.settings import Pass, Settings, read_settings, tenant_embedder
from cairngraph_router.embedding.embedders import Embedders
from cairngraph_router.operations.context import Context
from cairngraph_router.operations.inputs import refuse_transaction
from cairngraph_router.router import Router
from cairngraph_router.transactions.committer import Answer
from cairngraph_router.transactions.transaction import Transaction

_RANGES: Final = {
    "chunk_size": (limits.CHUNK_MIN_TOKENS, limits.CHUNK_MAX_TOKENS),
    "retrieval_k": (1, limits.SEARCH_MAX_HITS),
    "min_similarity": (-1, 1),
}


async def embed_texts(context: Context, request: pb.EmbedTextsRequest) -> pb.EmbedTextsResponse:
    context.access.require("node:read")
    if len(request.texts) > limits.EMBED_MAX_TEXTS:
        raise InvalidArgument(
            f"one call embeds at most {limits.EMBED_MAX_TEXTS} texts, not {len(request.texts):,}",
            field="texts",
        )
    response, router = pb.EmbedTextsResponse(), context.router
    if request.texts:
        settings = await read_settings(router.backend, context.tenant)
        embedder = await tenant_embedder(router.embedders, settings)
        vectors = await embedder.embed(request.texts[:], as_queries=request.as_queries)
        response.embedding_model = embedder.name
        response.embeddings.dimension = vectors.shape[1]
        response.embeddings.float32_le = vectors.tobytes()
    return response


async def get_retrieval_settings(
    context: Context, _: pb.GetRetrievalSettingsRequest
) -> pb.GetRetrievalSettingsResponse:
    context.access.require("node:read")
    transaction = Transaction(context.router.backend, CLUSTER_GRAPH)
    return pb.GetRetrievalSettingsResponse(status=await _status(context, transaction))


async def set_retrieval_settings(
    context: Context, request: pb.SetRetrievalSettingsRequest
) -> pb.SetRetrievalSettingsResponse:
    if context.access.require("schema:write") != EVERYWHERE:
        raise PermissionDenied("this needs schema:write with no limit to labels or edge types")
    refuse_transaction(request.options)
    tenant, embedders = context.tenant, context.router.embedders
    given = _check_settings(context.router, request.settings)

    async def statement(
        transaction: Transaction, _: Properties
    ) -> Answer[pb.SetRetrievalSettingsResponse]:
        old = await Settings.get(transaction, tenant) or Settings()
        new = await _with_right_space(replace(old, **given), embedders, request.reembed)
        await new.put(transaction, tenant)
        if new.spaces != old.spaces:
            await Pass.ask_for(transaction, tenant, anew=True)
        elif new.embedding_model != old.embedding_model and await Pass.get(transaction, tenant):
            await Pass.ask_for(transaction, tenant, anew=True)  # it was waiting for the old model
        response = pb.SetRetrievalSettingsResponse(status=await _status(context, transaction))
        return lambda _: response

    if request.options.request_id:  # all tenants' requests meet in the cluster's graph
        request.options.request_id = digest_of(f"{tenant} {request.options.request_id}")
    response = await context.aside(CLUSTER_GRAPH).write(request, statement)
    if response.status.HasField("reembedding"):
        context.router.keeper.begin_pass(tenant)
    return response


def _check_settings(router: Router, settings: pb.RetrievalSettings) -> dict[str, Any]:
    given = {field.name: value for field, value in settings.ListFields()}
    for name, (least, most) in _RANGES.items():
        if name in given and not least <= given[name] <= most:
            raise InvalidArgument(
                f"{name} is from {least} to {most:,}, not {given[name]}", field=name
            )
    offered = {"embedding_model": router.embedders.names, "chat_model": sorted(router.models.chat)}
    for name, models in offered.items():
        if given.get(name) and given[name] not in models:
            raise InvalidArgument(
                f"{name} {given[name]!r:.100} is not in the server's --models file, which offers:"
                f" {', '.join(models) or 'none'}",
                field=name,
            )
    return given


async def _with_right_space(settings: Settings, embedders: Embedders, reembed: bool) -> Settings:
    """Begin a space if none fits the settings, or give up one that no longer does."""
    wanted = (settings.model(embedders), settings.chunk_size)
    if not reembed:
        if not settings.active:
            return settings
        for space in reversed(settings.spaces):
            if (space.model, space.chunk_size) == wanted:
                following = None if space == settings.active else space
                return replace(settings, embedding_model=space.model, next=following)
    return await settings.with_new_space(embedders)


async def _status(context: Context, transaction: Transaction) -> pb.RetrievalStatus:
    embedders = context.router.embedders
    settings = await Settings.get(transaction, context.tenant) or Settings()
    status = pb.RetrievalStatus(
        settings=pb.RetrievalSettings(
            chunk_size=settings.chunk_size,
            retrieval_k=settings.retrieval_k,
            embedding_model=settings.model(embedders),
            min_similarity=settings.min_similarity,
            chat_model=settings.chat_model,
        ),
        active_embedding_model=(
            settings.active.model if settings.active else settings.model(embedders)
        ),
        embedding_models=embedders.names,
    )
    if under_way := await Pass.get(transaction, context.tenant):
        status.reembedding.error = under_way.error
        # The count is of all documents, some of which a limited key may not know of.
        status.reembedding.documents_done = under_way.documents_done * context.access.reads_all
    return status
