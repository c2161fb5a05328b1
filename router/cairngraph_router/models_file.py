"""The operator's `--models FILE`: the only source of a model's address, folder or key."""

import tomllib
from pathlib import Path
from typing import Annotated, Final, Literal, TypeAlias

import msgspec
from msgspec import Meta, Struct, field

from cairngraph.errors import InvalidArgument
from cairngraph.limits import VECTOR_MAX_DIMENSION

BUILT_IN_EMBEDDING: Final = "all-MiniLM-L6-v2"

_Url: TypeAlias = Annotated[str, Meta(pattern=r"^(https?://[^\s/]\S*)?$")]


class EmbeddingProvider(Struct, forbid_unknown_fields=True, kw_only=True):
    """A table `[embedding.NAME]`."""

    # Exactly one of these three.
    hub: str = ""  # a repository on Hugging Face
    folder: str = ""
    base_url: _Url = ""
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


class ChatProvider(Struct, forbid_unknown_fields=True, kw_only=True):
    """A table `[chat.NAME]`. Most fields are the arguments of `cairngraph.genai.Provider`."""

    model: Annotated[str, Meta(pattern=r"^(openai|anthropic|google|ollama|openai-compatible):\S")]
    base_url: _Url = ""
    api_key_env: str = ""  # if empty, the vendor's usual variable
    timeout_seconds: Annotated[float, Meta(gt=0, le=3600)] = 120
    max_retries: Annotated[int, Meta(ge=0, le=10)] = 2
    max_output_tokens: Annotated[int, Meta(ge=1, le=10**6)] | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    output_mode: Literal["tool", "native", "prompted"] | None = None
    max_calls: Annotated[int, Meta(ge=1, le=1024)] = 16  # at once, from each router


class Defaults(Struct, forbid_unknown_fields=True, kw_only=True):
    """The table `[defaults]`: the models of a tenant that has picked none."""

    embedding: str = BUILT_IN_EMBEDDING
    chat: str = ""  # if empty, the only one


class Models(Struct, forbid_unknown_fields=True, kw_only=True):
    defaults: Defaults = field(default_factory=Defaults)
    embedding: dict[str, EmbeddingProvider] = {}
    chat: dict[str, ChatProvider] = {}

    def __post_init__(self) -> None:
        # The 8-bit weights are a quarter of the download, and more than twice as fast.
        built_in = EmbeddingProvider(
            hub=f"Xenova/{BUILT_IN_EMBEDDING}", file="onnx/model_quantized.onnx", dimensions=384
        )
        self.embedding.setdefault(BUILT_IN_EMBEDDING, built_in)
        for name, provider in self.embedding.items():
            if sum(map(bool, (provider.hub, provider.folder, provider.base_url))) != 1:
                raise ValueError(f"[embedding.{name}] needs one of hub, folder and base_url")
        if self.defaults.embedding not in self.embedding:
            raise ValueError(f"[defaults] names [embedding.{self.defaults.embedding}], not there")
        if self.defaults.chat and self.defaults.chat not in self.chat:
            raise ValueError(f"[defaults] names [chat.{self.defaults.chat}], not there")
        if len(self.chat) == 1:
            (self.defaults.chat,) = self.chat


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
