"""`retrieval`."""

import dataclasses
import json
import time
from pathlib import Path
from typing import Annotated, Final

from cairngraph_ops.cli import flags, options
from cairngraph_ops.cli.flags import flag

_POLL_SECONDS: Final = 0.5


def retrieval(
    at: options.At,
    config: Annotated[
        Path | None,
        flag("config", "FILE", "Load a rag_config.json.", envvar="CAIRNGRAPH_RAG_CONFIG"),
    ] = None,
    chunk_size: Annotated[
        int | None, flag("chunk-size", "TOKENS", "The most in a chunk of a document.")
    ] = None,
    retrieval_k: Annotated[
        int | None, flag("retrieval-k", "N", "The hits of a search that gives no k.")
    ] = None,
    embedding_model: Annotated[
        str | None, flag("embedding-model", "NAME", "One that the server's --models file names.")
    ] = None,
    min_similarity: Annotated[
        float | None, flag("min-similarity", "COSINE", "Below this, a vector is no match.")
    ] = None,
    chat_model: Annotated[
        str | None, flag("chat-model", "NAME", "One that the server's --models file names.")
    ] = None,
    reembed: Annotated[bool, flag("reembed", None, "Embed every document again.")] = False,
    wait: Annotated[
        bool, flag("wait", None, "Return when re-embedding is complete, or has failed.")
    ] = False,
    tenant: flags.Tenant = None,
    as_json: options.Json = False,
    api_key: options.ApiKey = None,
    tls_ca: options.TlsCa = None,
) -> None:
    """Show a tenant's settings for retrieval, after changing any that are given."""
    from cairngraph import GraphEngine
    from cairngraph.errors import FailedPrecondition
    from cairngraph_ops.formats.words import counted

    given = (config, chunk_size, retrieval_k, embedding_model, min_similarity, chat_model)
    with GraphEngine(at, tenant=tenant, api_key=api_key, tls_ca=tls_ca) as engine:
        if reembed or any(each is not None for each in given):
            engine.set_retrieval_settings(
                config,
                chunk_size=chunk_size,
                retrieval_k=retrieval_k,
                embedding_model=embedding_model,
                min_similarity=min_similarity,
                chat_model=chat_model,
                reembed=reembed,
            )
        while (under_way := (settings := engine.get_retrieval_settings()).reembedding) and wait:
            if under_way.error:
                raise FailedPrecondition(f"{under_way.error}. The server will keep trying")
            time.sleep(_POLL_SECONDS)
    fields = dataclasses.asdict(settings)
    if as_json:
        print(json.dumps(fields))
        return
    for name in ("chunk_size", "retrieval_k", "embedding_model", "min_similarity", "chat_model"):
        print(f"{name:<17}{'(the default)' if fields[name] == '' else fields[name]}")
    print(f"Embedding models on offer: {', '.join(settings.embedding_models)}")
    if under_way:
        print(
            f"Embedding in the background: {counted(under_way.documents_done, 'document')} done."
            f" Searches use {settings.active_embedding_model}."
            + (f" Waiting, because {under_way.error}." if under_way.error else "")
        )
