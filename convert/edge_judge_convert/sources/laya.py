"""Read a Laya checkpoint: an encoder, a head of two more blocks, and a scorer."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from edge_judge.bundle.manifest import LayaHead
from edge_judge.errors import UsageError
from edge_judge_convert.network import Attention, Block, Linear, Scorer
from edge_judge_convert.sources.architectures import read_config, read_encoder
from edge_judge_convert.sources.base import Source, read_json
from edge_judge_convert.sources.tensors import Tensors
from edge_judge_convert.sources.vocabulary import find_tokenizer, special_tokens

LAYA_CONFIG = "rl_agent_config.json"
_EPSILON = 1e-5  # PyTorch's default, which the head keeps


class LayaConfig(msgspec.Struct):
    head_layers: int = 2
    max_len: int = 512
    head_max_len: int = 192
    option_layout: str = "sequential"
    temperature: tuple[Any, Any, Any] = (1.0, 1.0, 1.0)
    temperature_by_options: dict[str, Any] = {}


def _temperature(value: Any) -> float:
    """As the `laya` package reads one: clamped, and 1 if it is no number."""
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        return 1.0
    return min(5.0, max(0.5, number)) if math.isfinite(number) else 1.0


def laya_head(config: LayaConfig, tokenizer: Path) -> LayaHead:
    if config.option_layout != "sequential":
        raise UsageError(
            f"this checkpoint's `option_layout` is {config.option_layout!r}, and edge-judge runs "
            "only 'sequential'. Use a checkpoint that was trained with that layout."
        )
    (_, cls_id), (_, sep_id), (mask, mask_id) = special_tokens(tokenizer, "cls", "sep", "mask")
    choice, score, noul = map(_temperature, config.temperature)
    return LayaHead(
        max_length=config.max_len,
        cls_id=cls_id,
        sep_id=sep_id,
        mask_id=mask_id,
        mask_text=mask,
        question_length=config.head_max_len,
        temperatures=(choice, score, noul),
        temperatures_by_options={
            bucket: _temperature(value) for bucket, value in config.temperature_by_options.items()
        },
    )


def read_laya(folder: Path) -> Source:
    config = read_json(folder / LAYA_CONFIG, LayaConfig)
    tokenizer = find_tokenizer(folder)
    head = laya_head(config, tokenizer)
    tensors = Tensors(folder)
    encoder = read_encoder(read_config(folder / "encoder" / "config.json"), tensors, "encoder.")
    width = encoder.network.width
    scorer = Scorer(
        [_head_block(tensors, f"head.layers.{n}.", width) for n in range(config.head_layers)],
        tensors.norm("scorer.0", width, _EPSILON),
        tensors.linear("scorer.1", width, width),
        tensors.linear("scorer.3", 1, width),
    )
    tables = encoder.tables | {"question_types": tensors.take("type_emb.weight", 3, width)}
    # The act head plays no part in any probability, and temperatures come from the config.
    tensors.finish("act_head", "temperature", "encoder.pooler", "encoder.embeddings.position_ids")
    head.max_length = min(head.max_length, encoder.max_length)
    return Source(replace(encoder.network, scorer=scorer), head, encoder.words, tables, tokenizer)


def _head_block(tensors: Tensors, layer: str, width: int) -> Block:
    fused = f"{layer}self_attn.in_proj"
    weight, bias = tensors.take(f"{fused}_weight", 3 * width, width), f"{fused}_bias"
    query, key, value = Linear(fused, weight, tensors.take(bias, 3 * width)).split(3)
    return Block(
        attention=Attention(heads=max(1, width // 64)),
        activation="relu",
        norm_first=True,
        attention_norm=tensors.norm(f"{layer}norm1", width, _EPSILON),
        query=query,
        key=key,
        value=value,
        output=tensors.linear(f"{layer}self_attn.out_proj", width, width),
        mlp_norm=tensors.norm(f"{layer}norm2", width, _EPSILON),
        up=tensors.linear(f"{layer}linear1", 4 * width, width),
        gate=None,
        down=tensors.linear(f"{layer}linear2", width, 4 * width),
    )
