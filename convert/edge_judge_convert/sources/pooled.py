"""Read a sentence encoder or a text classifier, with the layers that follow its pooling."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from edge_judge.bundle.manifest import ClassifierHead, DenseActivation, EncoderHead, Pooling
from edge_judge.errors import UsageError
from edge_judge.models.tables import Array
from edge_judge_convert.network import Linear
from edge_judge_convert.sources.architectures import FAMILIES, read_config, read_encoder
from edge_judge_convert.sources.base import Source, optional_json, read_json
from edge_judge_convert.sources.tensors import Tensors
from edge_judge_convert.sources.vocabulary import find_tokenizer, load_tokenizer

# By the newer config's name: the older config's flag, and our name. Vectors join in this order.
_POOLING: dict[str, tuple[str, Pooling]] = {
    "cls": ("cls_token", "cls"),
    "max": ("max_tokens", "max"),
    "mean": ("mean_tokens", "mean"),
    "mean_sqrt_len_tokens": ("mean_sqrt_len_tokens", "mean_sqrt_len"),
    "weightedmean": ("weightedmean_tokens", "weighted_mean"),
    "lasttoken": ("lasttoken", "last"),
}
_DENSE: dict[str, DenseActivation] = {"Identity": "identity", "ReLU": "relu", "Tanh": "tanh"}
_CLASSIFIERS: dict[str, tuple[str, DenseActivation, str]] = {
    "bert.": ("bert.pooler.dense", "tanh", "classifier"),
    "distilbert.": ("pre_classifier", "relu", "classifier"),
    "roberta.": ("classifier.dense", "tanh", "classifier.out_proj"),
}
_MASKED_WORD_HEADS = (
    *("cls", "lm_head", "head", "decoder"),
    *("vocab_transform", "vocab_layer_norm", "vocab_projector"),
)


class Dense(NamedTuple):
    linear: Linear
    activation: DenseActivation


class _Module(msgspec.Struct):
    path: str
    type: str


def read_pooled(folder: Path) -> Source:
    config, tokenizer = read_config(folder / "config.json"), find_tokenizer(folder)
    tensors, width = Tensors(folder), config.hidden_size
    task, prefix = "".join(config.architectures or ()), FAMILIES[config.model_type]
    if not any(f"{prefix}embeddings.{n}_embeddings.weight" in tensors for n in ("word", "tok")):
        prefix = ""
    encoder = read_encoder(config, tensors, prefix)
    head: EncoderHead | ClassifierHead
    notes: list[str]
    if task.endswith("ForSequenceClassification") and prefix in _CLASSIFIERS:
        first, activation, last = _CLASSIFIERS[prefix]
        dense = [
            Dense(tensors.linear(first, width, width), activation),
            Dense(tensors.linear(last, None, width), "identity"),
        ]
        head, notes = classifier_head(folder, tokenizer, encoder.max_length, "cls", dense), []
    else:
        head, dense, notes = encoder_head(folder, tokenizer, encoder.max_length, width)
    pretraining = _MASKED_WORD_HEADS if task.endswith("ForMaskedLM") else ()
    tensors.finish(f"{prefix}pooler", f"{prefix}embeddings.position_ids", *pretraining)
    tables = encoder.tables | dense_tables(dense)
    return Source(encoder.network, head, encoder.words, tables, tokenizer, notes)


def dense_tables(dense: Sequence[Dense]) -> dict[str, Array]:
    return {
        f"dense{index}_{part}": getattr(layer.linear, part)
        for index, layer in enumerate(dense)
        for part in ("weight", "bias")
    }


def classifier_head(
    folder: Path, tokenizer: Path, max_length: int, pooling: Pooling, dense: Sequence[Dense]
) -> ClassifierHead:
    config, count = optional_json(folder / "config.json"), len(dense[-1].linear.bias)
    if count < 2 or config.get("problem_type") in ("regression", "multi_label_classification"):
        raise UsageError(
            "this model scores a text instead of choosing one label for it, so it cannot answer "
            "a choice question. Use a single-label classifier."
        )
    names = config.get("id2label") or {}
    prefix_ids, suffix_ids = load_tokenizer(tokenizer).frame()
    return ClassifierHead(
        max_length=max_length,
        prefix_ids=prefix_ids,
        suffix_ids=suffix_ids,
        pooling=(pooling,),
        dense=tuple(layer.activation for layer in dense),
        labels=tuple(str(names.get(str(index), f"LABEL_{index}")) for index in range(count)),
    )


def encoder_head(
    folder: Path, tokenizer: Path, max_length: int, width: int
) -> tuple[EncoderHead, list[Dense], list[str]]:
    """The head that a sentence-transformers folder describes, its dense layers, and notes."""
    shared = optional_json(folder / "config_sentence_transformers.json")
    prompt = (shared.get("prompts") or {}).get(shared.get("default_prompt_name"), "")
    pooling: tuple[Pooling, ...] = ("mean",)
    dense: list[Dense] = []
    listing = folder / "modules.json"
    modules = read_json(listing, list[_Module]) if listing.exists() else []
    for module in modules:
        kind = module.type.rpartition(".")[2]
        if kind == "Pooling":
            pooling = _pooling(folder / module.path / "config.json", prompt)
            width *= len(pooling)
        elif kind == "Dense":
            dense.append(_dense(folder / module.path, width))
            width = len(dense[-1].linear.bias)
        elif kind != "Transformer" and (kind != "Normalize" or module is not modules[-1]):
            raise UsageError(f"{listing} lists a {module.type} module that edge-judge cannot run.")
    settings = optional_json(folder / "sentence_bert_config.json")
    limit = optional_json(tokenizer.with_name("tokenizer_config.json")).get("model_max_length")
    prefix_ids, suffix_ids = load_tokenizer(tokenizer).frame()
    head = EncoderHead(
        max_length=int(min(max_length, settings.get("max_seq_length") or limit or max_length)),
        prefix_ids=prefix_ids,
        suffix_ids=suffix_ids,
        pooling=pooling,
        dense=tuple(layer.activation for layer in dense),
        prompt=prompt,
        lower_case=bool(settings.get("do_lower_case")),
    )
    notes = ["The source has no modules.json to name its pooling, so the mean is used."]
    return head, dense, [] if modules else notes


def _pooling(path: Path, prompt: str) -> tuple[Pooling, ...]:
    config = read_json(path, dict[str, Any])
    flagged = [name for name, (flag, _) in _POOLING.items() if config.get(f"pooling_mode_{flag}")]
    named = config.get("pooling_mode") or flagged or "mean"
    modes = [named] if isinstance(named, str) else named
    if not set(modes) <= _POOLING.keys() or (prompt and not config.get("include_prompt", True)):
        raise UsageError(f"{path} asks for pooling that edge-judge cannot run: {config}")
    return tuple(_POOLING[mode][1] for mode in modes)


def _dense(folder: Path, width: int) -> Dense:
    config, tensors = read_json(folder / "config.json", dict[str, Any]), Tensors(folder)
    activation = str(config.get("activation_function", "Tanh")).rpartition(".")[2]
    if activation not in _DENSE:
        raise UsageError(f"{folder} uses {activation}, which is not one of {', '.join(_DENSE)}.")
    linear = tensors.linear("linear", None, width, bias=config.get("bias", True))
    tensors.finish()
    return Dense(linear, _DENSE[activation])
