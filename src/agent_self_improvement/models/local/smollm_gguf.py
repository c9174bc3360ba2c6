"""Converts the safetensors weights of SmolLM2 and SmolLM3 to GGUF, the only format that llama.cpp loads."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy the bfloat16 that the weights are stored in)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

# Above this width, 4-bit weights lose little and run about twice as fast on a CPU.
WIDEST_AT_8_BITS = 1024
ROWS_AT_A_TIME = 1024
PRE_TOKENIZERS = {"llama": "smollm", "smollm3": "smaug-bpe"}
"""llama.cpp's names for the ways to split text, by architecture."""
LINE_WITH_THE_DATE = re.compile(r"^.*Today Date.*\n", re.MULTILINE)

Kind = gguf.GGMLQuantizationType


def convert(source: Path, target: Path) -> None:
    """The header lists every tensor first, so that only one at a time need be in memory."""
    config = json.loads((source / "config.json").read_bytes())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    shards = {name: file for file in sorted(source.glob("model*.safetensors")) for name in _open(file).offset_keys()}
    with closing(gguf.GGUFWriter(target, config["model_type"])) as writer:
        _describe_model(writer, config)
        _describe_tokenizer(writer, source, config)
        for name, file in shards.items():
            shape = _open(file).get_slice(name).get_shape()
            kind = _kind(name, shape, config)
            size = math.prod(gguf.quant_shape_to_byte_shape(shape, kind))
            gguf_name = f"{names.get_name(name.removesuffix('.weight'))}.weight"
            writer.add_tensor_info(gguf_name, shape, np.dtype(np.float32), size, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, file in shards.items():
            writer.write_tensor_data(_quantised(name, _open(file).get_tensor(name), config))


def _open(shard: Path) -> Any:
    """A shard is mapped, and what was read of it stays in memory for as long as it is open."""
    return safe_open(shard, "numpy")


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])


def _describe_tokenizer(writer: gguf.GGUFWriter, source: Path, config: dict[str, Any]) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    vocabulary, kinds = tokenizer["model"]["vocab"], {}
    for added in tokenizer["added_tokens"]:
        vocabulary[added["content"]] = added["id"]
        # A control token is left out of a reply's text, where <tool_call> must show.
        kinds[added["content"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(PRE_TOKENIZERS[config["model_type"]])
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([" ".join(it) if isinstance(it, list) else it for it in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_chat_template(source))


def _chat_template(source: Path) -> str:
    """Without SmolLM3's line for today's date, which would make one version give other answers tomorrow."""
    if (file := source / "chat_template.jinja").exists():
        return LINE_WITH_THE_DATE.sub("", file.read_text(encoding="utf-8"))
    return str(json.loads((source / "tokenizer_config.json").read_bytes())["chat_template"])


def _kind(name: str, shape: Sequence[int], config: dict[str, Any]) -> Kind:
    if len(shape) == 1:
        return Kind.F32
    return Kind.Q4_0 if config["hidden_size"] > WIDEST_AT_8_BITS and "embed_tokens" not in name else Kind.Q8_0


def _quantised(name: str, weights: NDArray[Any], config: dict[str, Any]) -> NDArray[Any]:
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    if head_count := heads.get(name.split(".")[-2]):
        weights = _interleave_halves(weights, head_count)
    kind = _kind(name, weights.shape, config)
    pieces = np.array_split(weights, math.ceil(len(weights) / ROWS_AT_A_TIME))
    return np.concatenate([gguf.quants.quantize(piece.astype(np.float32), kind) for piece in pieces])


def _interleave_halves(weights: NDArray[Any], heads: int) -> NDArray[Any]:
    """Transformers rotates a head's two halves against each other; llama.cpp rotates neighbours."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
