"""Export the baseline: PyTorch's own ONNX graph of a Laya checkpoint, with embeddings on the host.

    python scripts/export_baseline.py stand-in -o baseline --lengths 64,128,256,512

This is the usual way to bring Laya to an NPU. The graphs take the same inputs as ours, so that one
harness runs both. Needs the [reference] extra.
"""

import argparse
from pathlib import Path

import laya
import torch

from edge_judge.models.backends.fixed_length import MASKED, marker_slots


class HostEmbeddings(torch.nn.Module):
    """An encoder, and Laya's head if there is one, with float masks: integer ones need the CPU."""

    def __init__(self, encoder: torch.nn.Module, decider: torch.nn.Module | None = None) -> None:
        super().__init__()
        self.encoder, self.decider = encoder, decider

    def forward(self, embeddings: torch.Tensor, mask: torch.Tensor, *head_inputs: torch.Tensor):
        positions = torch.arange(embeddings.shape[2])
        far = (positions[:, None] - positions).abs() > self.encoder.config.local_attention // 2
        padding = mask[:, None]
        masks = {"full_attention": padding, "sliding_attention": padding + far * MASKED}
        rows = embeddings.transpose(1, 2)
        hidden = self.encoder(inputs_embeds=rows, attention_mask=masks).last_hidden_state
        if self.decider is None:
            return hidden
        question_type, selector = head_inputs
        hidden = hidden + question_type.transpose(1, 2)
        for layer in self.decider.head.layers:
            attention, seen = layer.self_attn, layer.norm1(hidden)
            # Three products, because the toolkit fails on the fused one when it has a bias.
            parts = zip(
                attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3), strict=True
            )
            projected = (torch.nn.functional.linear(seen, *part) for part in parts)
            q, k, v = (x.unflatten(2, (-1, 64)).transpose(1, 2) for x in projected)
            context = torch.nn.functional.scaled_dot_product_attention(q, k, v, padding)
            hidden = hidden + attention.out_proj(context.transpose(1, 2).flatten(2))
            hidden = hidden + layer.linear2(layer.linear1(layer.norm2(hidden)).relu())
        return self.decider.scorer(selector.transpose(1, 2) @ hidden)


def export(model: HostEmbeddings, length: int, path: Path) -> None:
    width = model.encoder.config.hidden_size
    inputs = {"embeddings": torch.randn(1, width, length), "mask": torch.zeros(1, 1, length)}
    if model.decider is not None:
        inputs["question_type"] = torch.randn(1, width, 1)
        inputs["selector"] = torch.zeros(1, length, marker_slots(length))
    path.parent.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        torch.onnx.export(
            model.eval(),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            opset_version=17,
            dynamo=False,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--lengths", default="64,128,256,512")
    options = parser.parse_args()
    decider = laya.load(options.checkpoint, device="cpu").model.float()
    for length in map(int, options.lengths.split(",")):
        export(HostEmbeddings(decider.encoder, decider), length, options.output / f"{length}.onnx")


if __name__ == "__main__":
    main()
