"""What the calls about documents and retrieval settings return."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AddedDocuments:
    """How many documents were new, took the place of others, or were there already.

    Attributes:
        warning: Why they have no vectors yet, or None. They are embedded in the background once
            the model answers.
    """

    added: int
    replaced: int
    unchanged: int
    warning: str | None


@dataclass(frozen=True)
class Reembedding:
    """A pass over a tenant's documents that is under way.

    Attributes:
        error: Why it is waiting to try again, or None.
    """

    documents_done: int
    error: str | None


@dataclass(frozen=True)
class RetrievalSettings:
    """A tenant's settings, and how far they are in force.

    Attributes:
        chat_model: "" for the operator's default.
        active_embedding_model: What searches use. It is `embedding_model` once `reembedding` ends.
        embedding_models: The names that the operator offers.
    """

    chunk_size: int
    retrieval_k: int
    embedding_model: str
    min_similarity: float
    chat_model: str
    active_embedding_model: str
    reembedding: Reembedding | None
    embedding_models: list[str]
