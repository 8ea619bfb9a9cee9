"""Small random checkpoints in each published layout, written without PyTorch."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

WIDTH, INNER, LAYERS = 64, 96, 4
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = (
    "the a to of is what does user want which tool should be called next choice score noul "
    "question level true false yes no statement hold holds not start stop open close read set "
    "line fan valve pump temperature alarm order machine please and for in on this how"
)
LETTERS = "abcdefghijklmnopqrstuvwxyz0123456789"
HANZI = "的一是不了号线开关机温度报警查询请把吗停止启动用户想做什么"
VOCABULARY = list(
    dict.fromkeys(
        [*SPECIAL, *WORDS.split(), *LETTERS, *(f"##{c}" for c in LETTERS), *HANZI, *':,.?"{}[]']
    )
)


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def write_tokenizer(folder):
    """Like many published ones, it pads and truncates unless told not to."""
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    padding = {"strategy": {"Fixed": 12}, "direction": "Right", "pad_to_multiple_of": None}
    tokenizer = {
        "version": "1.0",
        "truncation": {
            "direction": "Right",
            "max_length": 12,
            "strategy": "LongestFirst",
            "stride": 0,
        },
        "padding": padding | {"pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]"},
        "added_tokens": [
            {"id": index, "content": text, "special": True} | flags
            for index, text in enumerate(SPECIAL)
        ],
        "normalizer": {
            "type": "BertNormalizer",
            **{"clean_text": True, "handle_chinese_chars": True},
            **{"strip_accents": None, "lowercase": True},
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 3], "cls": ["[CLS]", 2]},
        "decoder": None,
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {text: index for index, text in enumerate(VOCABULARY)},
        },
    }
    write_json(folder / "tokenizer.json", tokenizer)
    names = {f"{text[1:-1].lower()}_token": text for text in SPECIAL}
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": 512}
    write_json(folder / "tokenizer_config.json", names | settings)


class Weights(dict):
    """Large enough for answers to differ: a timid random model agrees with anything."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def table(self, name, *shape, scale=1.0):
        self[name] = (self.rng.standard_normal(shape) * scale).astype(np.float16).astype("f")

    def linear(self, name, outputs, inputs, bias=True, gain=1.0):
        self.table(f"{name}.weight", outputs, inputs, scale=gain * inputs**-0.5)
        if bias:
            self.table(f"{name}.bias", outputs, scale=0.1)

    def norm(self, name, bias=True):
        self.table(f"{name}.weight", WIDTH, scale=0.125)
        self[f"{name}.weight"] += 1
        if bias:
            self.table(f"{name}.bias", WIDTH, scale=0.1)


def _shape(family):
    sizes = {"hidden_size": WIDTH, "intermediate_size": INNER, "num_hidden_layers": LAYERS}
    ids = {
        "pad_token_id": 0,
        "cls_token_id": 1,
        "sep_token_id": 1,
        "bos_token_id": 1,
        "eos_token_id": 1,
    }
    rest = {"num_attention_heads": 2, "vocab_size": len(VOCABULARY), "max_position_embeddings": 512}
    return {"model_type": family} | sizes | ids | rest


def _modernbert(weights, prefix, new_spelling):
    weights.table(f"{prefix}embeddings.tok_embeddings.weight", len(VOCABULARY), WIDTH)
    for name in ("embeddings.norm", "final_norm"):
        weights.norm(prefix + name, bias=False)
    for index in range(LAYERS):
        layer = f"{prefix}layers.{index}"
        for name in ("attn_norm", "mlp_norm")[0 if index else 1 :]:
            weights.norm(f"{layer}.{name}", bias=False)
        weights.linear(f"{layer}.attn.Wqkv", 3 * WIDTH, WIDTH, bias=False)
        weights.linear(f"{layer}.attn.Wo", WIDTH, WIDTH, bias=False)
        weights.linear(f"{layer}.mlp.Wi", 2 * INNER, WIDTH, bias=False)
        weights.linear(f"{layer}.mlp.Wo", WIDTH, INNER, bias=False, gain=0.5)
    bases = {"full_attention": 160000.0, "sliding_attention": 100.0}
    if new_spelling:
        rotary = {
            "rope_parameters": {
                k: {"rope_type": "default", "rope_theta": v} for k, v in bases.items()
            }
        }
    else:
        rotary = dict(zip(("global_rope_theta", "local_rope_theta"), bases.values(), strict=True))
    return (
        _shape("modernbert")
        | rotary
        | {"local_attention": 32, "global_attn_every_n_layers": 3, "max_position_embeddings": 1024}
    )


def _bert(weights, family):
    for name, rows in (("word", len(VOCABULARY)), ("position", 512), ("token_type", 2)):
        scale = 1.0 if name == "word" else 0.3
        weights.table(f"embeddings.{name}_embeddings.weight", rows, WIDTH, scale=scale)
    weights.norm("embeddings.LayerNorm")
    weights.linear("pooler.dense", WIDTH, WIDTH)
    for index in range(LAYERS):
        layer = f"encoder.layer.{index}"
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            weights.linear(f"{layer}.attention.{name}", WIDTH, WIDTH, gain=0.7)
        weights.linear(f"{layer}.intermediate.dense", INNER, WIDTH)
        weights.linear(f"{layer}.output.dense", WIDTH, INNER)
        weights.norm(f"{layer}.attention.output.LayerNorm")
        weights.norm(f"{layer}.output.LayerNorm")
    return _shape(family) | {"layer_norm_eps": 1e-12, "type_vocab_size": 2}


def write_laya(folder: Path, *, new_spelling=True, edit=None, seed=0, **settings):
    weights = Weights(seed)
    write_json(folder / "encoder/config.json", _modernbert(weights, "encoder.", new_spelling))
    settings = {
        **{"encoder": "tiny", "head_layers": 2, "act_costs": {"escalate": 1.0}},
        **{"max_len": 192, "head_max_len": 96, "temperature": [1.5, 0.1, 0.8]},
        "temperature_by_options": {"choice:2": 0.7},
    } | settings
    for index in range(settings["head_layers"]):
        layer = f"head.layers.{index}"
        weights.table(f"{layer}.self_attn.in_proj_weight", 3 * WIDTH, WIDTH, scale=WIDTH**-0.5)
        weights.table(f"{layer}.self_attn.in_proj_bias", 3 * WIDTH, scale=0.1)
        weights.linear(f"{layer}.self_attn.out_proj", WIDTH, WIDTH)
        weights.linear(f"{layer}.linear1", 4 * WIDTH, WIDTH)
        weights.linear(f"{layer}.linear2", WIDTH, 4 * WIDTH)
        weights.norm(f"{layer}.norm1")
        weights.norm(f"{layer}.norm2")
    weights.table("type_emb.weight", 3, WIDTH)
    weights.table("temperature", 3)
    weights.norm("scorer.0")
    weights.linear("scorer.1", WIDTH, WIDTH)
    weights.linear("scorer.3", 1, WIDTH, gain=6)
    weights.linear("act_head.0", 256, WIDTH + 4)
    weights.linear("act_head.2", 2, 256)
    if edit:
        edit(weights)
    save_file(dict(weights), folder / "model.safetensors")
    write_json(folder / "rl_agent_config.json", settings)
    write_tokenizer(folder / "tokenizer")
    return folder


def write_encoder(folder: Path, family="bert", pooling="mean_tokens", dense=False):
    weights = Weights(1)
    config = _modernbert(weights, "", False) if family == "modernbert" else _bert(weights, family)
    write_json(folder / "config.json", config)
    save_file(dict(weights), folder / "model.safetensors", {"format": "pt"})
    write_tokenizer(folder)
    flags = {"pooling_mode_mean_tokens": False, f"pooling_mode_{pooling}": True}
    write_json(folder / "1_Pooling/config.json", {"word_embedding_dimension": WIDTH} | flags)
    modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
    if dense:
        modules.append(("2_Dense", "Dense"))
        activation = {"activation_function": "torch.nn.modules.activation.Tanh", "bias": True}
        write_json(
            folder / "2_Dense/config.json", {"in_features": WIDTH, "out_features": 48} | activation
        )
        (layer := Weights(2)).linear("linear", 48, WIDTH)
        save_file(dict(layer), folder / "2_Dense/model.safetensors")
    listing = [
        {
            "idx": index,
            "name": str(index),
            "path": path,
            "type": f"sentence_transformers.models.{kind}",
        }
        for index, (path, kind) in enumerate(modules)
    ]
    write_json(folder / "modules.json", listing)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 64, "do_lower_case": False})
    return folder
