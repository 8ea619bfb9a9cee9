"""Assemble an exported graph's parts into blocks.

Weights come from the wiring. Heads, rotary bases and windows come from watching the graph run,
because each exporter spells them differently and a lone .onnx file has no config.
"""

from dataclasses import dataclass, replace

import numpy as np

from edge_judge.errors import UsageError
from edge_judge.models.tables import Array
from edge_judge_convert.network import Attention, Block, Linear, Norm
from edge_judge_convert.sources.onnx_parts import Part, Parts


def unrecognised(parts: Parts, what: str) -> UsageError:
    return UsageError(
        f"{parts.graph.path} is not a transformer encoder that the converter knows: {what}. "
        "It reads BERT, RoBERTa, DistilBERT, ModernBERT and Laya graphs."
    )


@dataclass
class Wiring:
    softmax: Part
    asked: str  # the queries as they enter the product with the keys
    projections: list[Part]  # query, key and value; the same part thrice if they are fused
    output: Part
    ups: list[Part]
    activation: Part
    down: Part
    norms: list[Part]

    @property
    def watched(self) -> list[str]:
        return [self.softmax.given, self.asked, self.projections[0].made]


def find_blocks(parts: Parts) -> list[Wiring]:
    def one(found: list[Part], kind: type, what: str) -> Part:
        if len(found := [part for part in found if isinstance(part.content, kind)]) != 1:
            raise unrecognised(parts, f"block {len(blocks)} has no single {what}")
        return found[0]

    graph, linears, norms = parts.graph, parts.of(Linear), parts.of(Norm)
    products = [n for n in graph.nodes if n.op_type == "MatMul" and set(n.input) <= parts.data]
    blocks: list[Wiring] = []
    for softmax in (part for part in parts.all if part.content == "softmax"):
        context = next((n for n in products if parts.sources(n.input[0]) == [softmax]), None)
        if context is None:  # a softmax over labels
            continue
        scores = products[products.index(context) - 1]
        tensors = (*scores.input, context.input[1])
        projections = [one(parts.sources(name), Linear, "query, key or value") for name in tensors]
        output = one(parts.readers(softmax), Linear, "output projection")
        later = parts.all[parts.all.index(output) :]
        activation = one([p for p in later if isinstance(p.content, str)][:1], str, "activation")
        down = one(parts.readers(activation), Linear, "down projection")
        up = one(parts.sources(activation.given), Linear, "up projection")
        between = linears[linears.index(output) + 1 : linears.index(down)]
        middle = one(parts.sources(up.given), Norm, "norm before its MLP")
        first = one(parts.sources(projections[0].given), Norm, "norm before its attention")
        around = [first, middle, *norms[norms.index(middle) + 1 :][:1]]
        ups = [up, *(part for part in between if part is not up)]
        blocks.append(
            Wiring(softmax, scores.input[0], projections, output, ups, activation, down, around)
        )
    if not blocks:
        raise unrecognised(parts, "it has no attention")
    return blocks


def build_block(parts: Parts, wiring: Wiring, seen: dict[str, Array]) -> Block:
    fused = wiring.projections[0] is wiring.projections[1]
    first = wiring.projections[0].content
    query, key, value = first.split(3) if fused else (p.content for p in wiring.projections)
    ups = [part.content for part in wiring.ups]
    if len(ups) == 1 and len(ups[0].bias) == 2 * wiring.down.content.weight.shape[1]:
        ups = ups[0].split(2)
    if wiring.activation.content == "tanh" or len(ups) > 2:
        raise unrecognised(parts, "its MLP is not built on exact GELU, ReLU or SiLU")

    # With the norm last, the next norm sees this block's middle norm. With it first, the stream.
    before, middle, *after = wiring.norms
    norm_first = not after or middle not in parts.sources(after[0].given)
    if not norm_first:
        norms = middle.content, after[0].content
    else:  # ModernBERT's first block reads the embeddings' norm, and has none of its own
        norms = None if before is parts.of(Norm)[0] else before.content, middle.content
    return Block(
        attention=_attention(wiring, seen, len(query.bias)),
        activation=wiring.activation.content,
        norm_first=norm_first,
        attention_norm=norms[0] and replace(norms[0]),
        query=query,
        key=key,
        value=value,
        output=wiring.output.content,
        mlp_norm=replace(norms[1]),
        up=ups[0],
        gate=ups[1] if len(ups) > 1 else None,
        down=wiring.down.content,
    )


def _attention(wiring: Wiring, seen: dict[str, Array], width: int) -> Attention:
    scores = seen[wiring.softmax.given]
    tokens = scores.shape[-1]
    scores = scores.reshape(-1, tokens, tokens)
    heads, visible = len(scores), int((scores[0, 0] > scores[0, 0].max() - 5000).sum())
    window = visible - 1 if visible < tokens else None

    # A channel and its partner half a head away form a complex number, which rotary turns.
    half = width // heads // 2
    plain = seen[wiring.projections[0].made].reshape(tokens, -1)[1, :width].reshape(heads, -1)
    turned = seen[wiring.asked].reshape(heads, tokens, -1)[:, 1]
    plain, turned = (x[:, :half] + 1j * x[:, half:].astype(np.float64) for x in (plain, turned))
    angles = np.angle((turned * plain.conj()).sum(axis=0))
    if abs(angles[0]) < 0.01:
        return Attention(heads, None, window)
    probe = max(1, half // 4)
    return Attention(heads, float(f"{abs(angles[probe]) ** (-half / probe):.4g}"), window)
