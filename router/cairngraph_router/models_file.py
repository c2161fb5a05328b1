"""The operator's `--models FILE`: the only source of a model's address, folder or key."""

import tomllib
from pathlib import Path
from typing import Annotated, Final, Literal

import msgspec
from msgspec import Meta, Struct, field

from cairngraph.errors import InvalidArgument
from cairngraph.limits import VECTOR_MAX_DIMENSION

BUILT_IN_EMBEDDING: Final = "all-MiniLM-L6-v2"


class EmbeddingProvider(Struct, forbid_unknown_fields=True, kw_only=True):
    """A table `[embedding.NAME]`."""

    # Exactly one of these three.
    hub: str = ""  # a repository on Hugging Face
    folder: str = ""
    base_url: Annotated[str, Meta(pattern=r"^(https?://[^\s/]\S*)?$")] = ""
    # What some models expect before a text.
    query_prefix: str = ""
    document_prefix: str = ""
    # Of an ONNX model.
    file: str = ""  # if empty, onnx/model.onnx or model.onnx
    revision: str = "main"
    pooling: Literal["mean", "cls"] = "mean"
    max_tokens: Annotated[int, Meta(ge=8, le=32_768)] = 512
    # Of an endpoint.
    model: str = ""  # if empty, NAME
    api_key_env: str = ""
    dimensions: Annotated[int, Meta(ge=1, le=VECTOR_MAX_DIMENSION)] | None = None
    batch_size: Annotated[int, Meta(ge=1, le=2048)] = 64


class Defaults(Struct, forbid_unknown_fields=True, kw_only=True):
    """The table `[defaults]`: the models of a tenant that has picked none."""

    embedding: str = BUILT_IN_EMBEDDING


class Models(Struct, forbid_unknown_fields=True, kw_only=True):
    defaults: Defaults = field(default_factory=Defaults)
    embedding: dict[str, EmbeddingProvider] = {}

    def __post_init__(self) -> None:
        # The 8-bit weights are a quarter of the download, and more than twice as fast.
        built_in = EmbeddingProvider(
            hub=f"Xenova/{BUILT_IN_EMBEDDING}", file="onnx/model_quantized.onnx"
        )
        self.embedding.setdefault(BUILT_IN_EMBEDDING, built_in)
        for name, provider in self.embedding.items():
            if sum(map(bool, (provider.hub, provider.folder, provider.base_url))) != 1:
                raise ValueError(f"[embedding.{name}] needs one of hub, folder and base_url")
        if self.defaults.embedding not in self.embedding:
            raise ValueError(f"[defaults] names [embedding.{self.defaults.embedding}], not there")


def read_models(path: Path | None) -> Models:
    """Without a file there is only the built-in embedding model."""
    if path is None:
        return Models()
    path = path.expanduser().absolute()
    try:
        models = msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), Models)
    except OSError as error:
        raise InvalidArgument(f"--models {path}: {error.strerror}") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise InvalidArgument(f"--models {path} is not a TOML file of models: {error}") from None
    for provider in models.embedding.values():
        if provider.folder:
            provider.folder = str(path.parent / Path(provider.folder).expanduser())
    return models
