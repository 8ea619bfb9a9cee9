"""The encoder families of the `transformers` library, read from a config and its tensors."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from edge_judge.errors import UsageError
from edge_judge.models.tables import Array
from edge_judge_convert.network import Activation, Attention, Block, Network
from edge_judge_convert.sources.base import read_json
from edge_judge_convert.sources.tensors import Tensors

_ACTIVATIONS: dict[str, Activation] = {"gelu": "gelu", "relu": "relu", "silu": "silu"}
_DISTILBERT_KEYS = {
    "dim": "hidden_size",
    "hidden_dim": "intermediate_size",
    "n_heads": "num_attention_heads",
    "n_layers": "num_hidden_layers",
    "activation": "hidden_act",
}


class EncoderConfig(msgspec.Struct):
    model_type: str
    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    num_hidden_layers: int
    max_position_embeddings: int
    architectures: list[str] | None = None
    id2label: dict[str, str] | None = None
    # BERT and its kin
    hidden_act: str = "gelu"
    layer_norm_eps: float = 1e-12
    pad_token_id: int | None = 1
    position_embedding_type: str = "absolute"
    is_decoder: bool = False
    # ModernBERT
    hidden_activation: str = "gelu"
    norm_eps: float = 1e-5
    norm_bias: bool = False
    attention_bias: bool = False
    mlp_bias: bool = False
    local_attention: int = 128
    global_attn_every_n_layers: int = 3
    layer_types: list[str] | None = None
    global_rope_theta: float = 160_000.0
    local_rope_theta: float | None = 10_000.0
    rope_parameters: dict[str, Any] | None = None
    rope_scaling: dict[str, Any] | None = None


class Encoder(NamedTuple):
    network: Network
    words: Array
    tables: dict[str, Array]
    max_length: int


class _BertNames(NamedTuple):
    layer: str
    query: str
    key: str
    value: str
    output: str
    attention_norm: str
    up: str
    down: str
    mlp_norm: str


_BERT = _BertNames(
    "encoder.layer",
    *("attention.self.query", "attention.self.key", "attention.self.value"),
    *("attention.output.dense", "attention.output.LayerNorm"),
    *("intermediate.dense", "output.dense", "output.LayerNorm"),
)
_DISTILBERT = _BertNames(
    "transformer.layer",
    *("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    *("attention.out_lin", "sa_layer_norm"),
    *("ffn.lin1", "ffn.lin2", "output_layer_norm"),
)
# Each family's prefix when it is saved under a task head.
FAMILIES = {
    "bert": "bert.",
    "distilbert": "distilbert.",
    "modernbert": "model.",
    "roberta": "roberta.",
    "xlm-roberta": "roberta.",
}


def read_config(path: Path) -> EncoderConfig:
    raw = read_json(path, dict[str, Any])
    if (family := raw.get("model_type")) not in FAMILIES:
        raise UsageError(
            f"{path} describes a `{family}` model. The converter reads {', '.join(FAMILIES)}."
        )
    if family == "distilbert":
        raw = {_DISTILBERT_KEYS.get(key, key): value for key, value in raw.items()}
    try:
        return msgspec.convert(raw, EncoderConfig)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} cannot be used: {error}") from None


def read_encoder(config: EncoderConfig, tensors: Tensors, prefix: str) -> Encoder:
    read = _modernbert if config.model_type == "modernbert" else _bert
    return read(config, tensors, prefix)


def _activation(name: str) -> Activation:
    if name not in _ACTIVATIONS:
        raise UsageError(f"the activation `{name}` is not one of {', '.join(_ACTIVATIONS)}.")
    return _ACTIVATIONS[name]


def _bert(config: EncoderConfig, tensors: Tensors, prefix: str) -> Encoder:
    if config.position_embedding_type != "absolute" or config.is_decoder:
        raise UsageError("only BERT encoders whose `position_embedding_type` is absolute are read.")
    names = _DISTILBERT if config.model_type == "distilbert" else _BERT
    width, inner, epsilon = config.hidden_size, config.intermediate_size, config.layer_norm_eps
    blocks = []
    for index in range(config.num_hidden_layers):
        layer = f"{prefix}{names.layer}.{index}."
        block = Block(
            attention=Attention(config.num_attention_heads),
            activation=_activation(config.hidden_act),
            norm_first=False,
            attention_norm=tensors.norm(layer + names.attention_norm, width, epsilon),
            query=tensors.linear(layer + names.query, width, width),
            key=tensors.linear(layer + names.key, width, width),
            value=tensors.linear(layer + names.value, width, width),
            output=tensors.linear(layer + names.output, width, width),
            mlp_norm=tensors.norm(layer + names.mlp_norm, width, epsilon),
            up=tensors.linear(layer + names.up, inner, width),
            gate=None,
            down=tensors.linear(layer + names.down, width, inner),
        )
        blocks.append(block)
    embeddings = f"{prefix}embeddings."
    positions = tensors.take(f"{embeddings}position_embeddings.weight", None, width)
    if config.model_type.endswith("roberta"):  # counts positions from after the padding id
        positions = positions[(config.pad_token_id or 0) + 1 :]
    if names is _BERT:
        positions += tensors.take(f"{embeddings}token_type_embeddings.weight", None, width)[0]
    network = Network(tensors.norm(f"{embeddings}LayerNorm", width, epsilon), blocks)
    words = tensors.take(f"{embeddings}word_embeddings.weight", None, width)
    return Encoder(network, words, {"positions": positions}, len(positions))


def _modernbert_attention(config: EncoderConfig, index: int) -> Attention:
    if config.layer_types and index < len(config.layer_types):
        kind = config.layer_types[index]
    else:
        sliding = index % config.global_attn_every_n_layers
        kind = "sliding_attention" if sliding else "full_attention"
    local = kind == "sliding_attention"
    # Rotary settings have an older, flat spelling and a newer one by kind of layer.
    base = (local and config.local_rope_theta) or config.global_rope_theta
    settings = config.rope_parameters or {}
    settings = settings.get(kind) or settings
    if config.rope_scaling or settings.get("rope_type", "default") != "default":
        raise UsageError("scaled rotary embeddings (`rope_type`, `rope_scaling`) are not read.")
    window = config.local_attention // 2 if local else None
    return Attention(config.num_attention_heads, float(settings.get("rope_theta", base)), window)


def _modernbert(config: EncoderConfig, tensors: Tensors, prefix: str) -> Encoder:
    width, inner = config.hidden_size, config.intermediate_size

    def norm(name: str) -> Any:
        return tensors.norm(prefix + name, width, config.norm_eps, bias=config.norm_bias)

    blocks = []
    for index in range(config.num_hidden_layers):
        attention, mlp = f"{prefix}layers.{index}.attn.", f"{prefix}layers.{index}.mlp."
        fused = tensors.linear(f"{attention}Wqkv", 3 * width, width, bias=config.attention_bias)
        query, key, value = fused.split(3)
        up, gate = tensors.linear(f"{mlp}Wi", 2 * inner, width, bias=config.mlp_bias).split(2)
        block = Block(
            attention=_modernbert_attention(config, index),
            activation=_activation(config.hidden_activation),
            norm_first=True,
            attention_norm=norm(f"layers.{index}.attn_norm") if index else None,
            query=query,
            key=key,
            value=value,
            output=tensors.linear(f"{attention}Wo", width, width, bias=config.attention_bias),
            mlp_norm=norm(f"layers.{index}.mlp_norm"),
            up=up,
            gate=gate,
            down=tensors.linear(f"{mlp}Wo", width, inner, bias=config.mlp_bias),
        )
        blocks.append(block)
    network = Network(norm("embeddings.norm"), blocks, norm("final_norm"))
    words = tensors.take(f"{prefix}embeddings.tok_embeddings.weight", None, width)
    return Encoder(network, words, {}, config.max_position_embeddings)
