"""Read an ONNX encoder into the same `Source` as safetensors, so that later steps are shared."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnx import helper

from edge_judge.bundle.manifest import MAX_TOKENS, Head, Pass, Pooling
from edge_judge.errors import UsageError
from edge_judge.models.known_answers import distance
from edge_judge.models.pooled import POOLING, pool
from edge_judge.models.tables import Array
from edge_judge_convert.network import Linear, Network, Norm, Scorer
from edge_judge_convert.sources.base import Source, read_json
from edge_judge_convert.sources.laya import LAYA_CONFIG, LayaConfig, laya_head
from edge_judge_convert.sources.locate import model_folder
from edge_judge_convert.sources.onnx_blocks import build_block, find_blocks, unrecognised
from edge_judge_convert.sources.onnx_graph import OnnxGraph
from edge_judge_convert.sources.onnx_parts import Part, Parts
from edge_judge_convert.sources.pooled import Dense, classifier_head, dense_tables, encoder_head
from edge_judge_convert.sources.vocabulary import find_tokenizer

_PROBE_TOKENS = 512
_MARKERS = (1, 3, 5, 6)


def read_onnx(path: Path) -> Source:
    graph, folder = OnnxGraph(path), model_folder(path)
    if "input_ids" not in graph.inputs:
        raise UsageError(
            f"{path} has no input named input_ids (it has {', '.join(graph.inputs)}). Export "
            "the whole text model, embedding lookup included."
        )
    embedded, words = _lookup(graph, "input_ids")
    preferred = [name for name in ("logits", "sentence_embedding") if name in graph.outputs]
    output = (preferred or graph.outputs)[0]
    parts = Parts(graph, embedded, output)
    wirings = find_blocks(parts)
    tokenizer, norms = find_tokenizer(folder), parts.of(Norm)
    laya = "marker_pos" in graph.inputs

    tokens, limited = _probe_length(graph, parts, words)
    probe = _probe(graph, len(words), tokens, laya)
    watched = [output, norms[0].given, norms[-1].made, *(n for w in wirings for n in w.watched)]
    seen = graph.run(_inputs(graph, probe), watched)
    positions = seen[norms[0].given].reshape(tokens, -1) - words[list(probe.ids)]
    tables = {"positions": positions.astype(np.float32)} if np.abs(positions).max() > 1e-6 else {}
    max_length = tokens if limited or tables else MAX_TOKENS

    typed = graph.downstream(["qtype"])
    blocks = [build_block(parts, w, seen) for w in wirings if w.softmax.made not in typed]
    body = [norm for norm in norms if norm.made not in typed]
    network = Network(norms[0].content, blocks, body[-1].content if blocks[-1].norm_first else None)
    tail = parts.all[parts.all.index(wirings[-1].down) + 1 :]
    head: Head
    if laya:
        own = [build_block(parts, w, seen) for w in wirings if w.softmax.made in typed]
        linears = [part.content for part in tail if isinstance(part.content, Linear)]
        if len(linears) != 2:
            raise unrecognised(parts, "it takes Laya's inputs but lacks Laya's scorer")
        scorer = Scorer(own, norms[-1].content, *linears)
        network = Network(network.embedding_norm, blocks, network.final_norm, scorer)
        tables["question_types"] = _lookup(graph, "qtype")[1]
        head, notes = _laya_head(folder, tokenizer, max_length)
        expected = seen[output].reshape(-1)
    else:
        hidden = seen[norms[-1].made].reshape(tokens, -1)
        head, dense, notes, expected = _pooled_head(
            parts, tail, hidden, seen[output], folder, tokenizer, max_length
        )
        tables |= dense_tables(dense)
    return Source(network, head, words, tables, tokenizer, notes, [(probe, expected)])


def _lookup(graph: OnnxGraph, index: str) -> tuple[str, Array]:
    """The largest table that this input indexes, and the tensor of its rows."""
    # RoBERTa's positions are a running sum over the ids, and their table can be the larger.
    sums = [node.output[0] for node in graph.nodes if node.op_type == "CumSum"]
    indices = graph.downstream([index]) - graph.downstream(sums)
    found = [
        (node.output[0], table)
        for node in graph.nodes
        if node.op_type == "Gather"
        and node.input[1] in indices
        and (table := graph.constants.get(node.input[0])) is not None
        and table.ndim == 2
    ]
    if not found:
        raise UsageError(f"{graph.path} looks up no embeddings by {index}. Export the whole model.")
    name, table = max(found, key=lambda pair: len(pair[1]))
    return name, table.astype(np.float32)


def _declared(graph: OnnxGraph, name: str, axis: int) -> int:
    """The fixed size of an input's axis, or 0."""
    dimensions = graph.inputs[name].type.tensor_type.shape.dim
    return dimensions[axis].dim_value if axis < len(dimensions) else 0


def _probe_length(graph: OnnxGraph, parts: Parts, words: Array) -> tuple[int, bool]:
    """How long a text to watch the graph on, and whether the graph takes none longer."""
    if fixed := _declared(graph, "input_ids", 1):
        return fixed, True
    tables = [graph.constants.get(name) for name in graph.upstream(parts.of(Norm)[0].given)]
    rows = [
        len(t) for t in tables if t is not None and t.shape[1:] == words.shape[1:] and t.ndim == 2
    ]
    if len(words) in rows:
        rows.remove(len(words))
    if (positions := max(rows, default=0)) < 8:  # no more than token types
        return _PROBE_TOKENS, False
    # RoBERTa counts its positions by a running sum, and starts them at 2.
    counted = any(node.op_type == "CumSum" for node in graph.nodes)
    return min(_PROBE_TOKENS, positions - 2 * counted), True


def _probe(graph: OnnxGraph, vocabulary: int, tokens: int, laya: bool) -> Pass:
    # The lowest ids are skipped: RoBERTa gives its padding id no position.
    ids = np.random.default_rng(0).integers(min(5, vocabulary - 1), vocabulary, tokens)
    if not laya:
        return Pass(tuple(ids.tolist()))
    count = _declared(graph, "marker_pos", 1)
    return Pass(tuple(ids.tolist()), tuple(range(1, count + 1)) if count else _MARKERS, 1)


def _inputs(graph: OnnxGraph, probe: Pass) -> dict[str, Array]:
    tokens = len(probe.ids)
    known = {
        "input_ids": [probe.ids],
        "attention_mask": np.ones((1, tokens)),
        "token_type_ids": np.zeros((1, tokens)),
        "position_ids": [np.arange(tokens)],
        "marker_pos": [probe.markers],
        "marker_mask": np.ones((1, len(probe.markers))),
        "qtype": [probe.question_type],
    }
    if unknown := [name for name in graph.inputs if name not in known]:
        raise UsageError(
            f"{graph.path} takes the input {unknown[0]}, which edge-judge cannot supply. "
            f"Export it with only these: {', '.join(known)}."
        )
    if _declared(graph, "input_ids", 0) > 1:
        raise UsageError(f"{graph.path} has a fixed batch size. Export it for a batch of one.")
    return {
        name: np.asarray(known[name], helper.tensor_dtype_to_np_dtype(i.type.tensor_type.elem_type))
        for name, i in graph.inputs.items()
    }


def _laya_head(folder: Path, tokenizer: Path, max_length: int) -> tuple[Head, list[str]]:
    present = (folder / LAYA_CONFIG).exists()
    config = read_json(folder / LAYA_CONFIG, LayaConfig) if present else LayaConfig()
    head = laya_head(config, tokenizer)
    head.max_length = min(head.max_length, max_length)
    missing = (
        f"No {LAYA_CONFIG} lay beside the graph, so Laya's defaults are used: temperatures of 1, "
        f"and {config.max_len} tokens."
    )
    return head, [] if present else [missing]


def _pooled_head(
    parts: Parts,
    tail: Sequence[Part],
    hidden: Array,
    result: Array,
    folder: Path,
    tokenizer: Path,
    max_length: int,
) -> tuple[Head, list[Dense], list[str], Array]:
    """The head, its dense layers, notes, and the vector that the original gave for the probe."""
    dense: list[Dense] = []
    for part in tail:
        if isinstance(part.content, Linear):
            dense.append(Dense(part.content, "identity"))
        elif dense and part.content in ("tanh", "relu"):
            dense[-1] = dense[-1]._replace(activation=part.content)
        elif dense:
            raise unrecognised(parts, "its head is not a chain of dense layers that ends in logits")
    if dense and result.ndim == 3:
        raise unrecognised(parts, "it labels each token, not the whole text")

    def vector(pooling: Sequence[Pooling], layers: Sequence[Dense]) -> Array:
        return pool(
            hidden, pooling, [(d.linear.weight, d.linear.bias, d.activation) for d in layers]
        )

    def unit(values: Array) -> Array:
        return values.reshape(-1) / np.linalg.norm(values)

    head, declared, notes = encoder_head(folder, tokenizer, max_length, hidden.shape[1])
    if result.ndim == 3:  # the graph stops before pooling, which its folder describes
        hidden = result[0]
        return head, declared, notes, unit(vector(head.pooling, declared))
    pooling = min(POOLING, key=lambda mode: distance(unit(vector([mode], dense)), unit(result)))
    if dense and "sentence_embedding" not in parts.graph.outputs:
        return classifier_head(folder, tokenizer, max_length, pooling, dense), dense, [], result[0]
    head.pooling, head.dense = (pooling,), tuple(layer.activation for layer in dense)
    return head, dense, [], unit(result)
