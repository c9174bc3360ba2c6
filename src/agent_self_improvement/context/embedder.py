"""Sentence embeddings from a 22 MB model that runs on the CPU."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.errors import SetupError, missing_extra
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.text.formatting import shorten

if TYPE_CHECKING:
    from fastembed import TextEmbedding

MODEL, WEIGHTS, DIMENSIONS = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", 384

_loading = threading.Lock()


@dataclass(frozen=True)
class MiniLmEmbedder:
    store: Store
    enabled: bool

    def embed(self, texts: Sequence[str], *, keep: bool = False) -> list[bytes]:
        if not self.enabled:
            raise SetupError("Embeddings are turned off by `embeddings = false` in asi.toml.")
        if not keep:
            return _embed(texts)
        keys = [digest(MODEL, text) for text in texts]
        with self.store.read() as uow:
            vectors = uow.results.vectors(keys)
        if missing := {key: text for key, text in zip(keys, texts, strict=True) if key not in vectors}:
            fresh = dict(zip(missing, _embed(list(missing.values())), strict=True))
            with self.store.write() as uow:
                uow.results.add_vectors(fresh)
            vectors |= fresh
        return [vectors[key] for key in keys]


def _embed(texts: Sequence[str]) -> list[bytes]:
    # The model quantises each batch as a whole, so in a larger one a vector would depend on its neighbours.
    return [*map(_vector_of, texts)]


@lru_cache(maxsize=1024)
def _vector_of(text: str) -> bytes:
    """A search asks for the same input's vector again for each candidate."""
    with _loading:
        model = _load()
    (vector,) = model.embed(text)
    return vector.astype("float32").tobytes()


@cache
def _load() -> "TextEmbedding":
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
    except ImportError:
        raise missing_extra("Ranking or scoring by embeddings", "local") from None
    folder = _download()
    TextEmbedding.add_custom_model(MODEL, PoolingType.MEAN, True, ModelSource(hf=MODEL), DIMENSIONS, WEIGHTS)
    # One thread: a sentence is too little work to share, and a local model needs the other cores.
    return TextEmbedding(MODEL, cache_dir=folder, specific_model_path=folder, threads=1)


def _download() -> str:
    import huggingface_hub as hub

    folder = hub.cached_assets_path("agent-self-improvement", MODEL)
    whole = folder / "whole"
    if not whole.exists():
        try:
            hub.snapshot_download(MODEL, allow_patterns=["*.json", WEIGHTS], local_dir=folder)
        except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
            raise SetupError(f"Could not fetch {MODEL} ({shorten(str(error), 120)}). Check the network.") from error
        whole.touch()
    return str(folder)
