"""Export with PyTorch, in the ways that users do."""

import torch

_LAYA_INPUTS = ["input_ids", "attention_mask", "marker_pos", "marker_mask", "qtype"]


def export_laya(model, path, opset=17, dynamo=False):
    ids, markers = torch.randint(5, 50, (2, 40)), torch.tensor([[2, 5, 9], [3, 6, 8]])
    mask = torch.ones_like(ids)
    mask[1, 30:] = 0
    inputs = (ids, mask, markers, torch.ones(2, 3, dtype=torch.bool), torch.tensor([0, 1]))
    axes = [{0: "batch", 1: "tokens"}] * 2 + [{0: "batch", 1: "options"}] * 2 + [{0: "batch"}]
    dynamic = (
        {"dynamic_shapes": axes}
        if dynamo
        else {"dynamic_axes": dict(zip(_LAYA_INPUTS, axes, strict=True))}
    )
    torch.onnx.export(
        model.float().eval(),
        inputs,
        path,
        input_names=_LAYA_INPUTS,
        output_names=["logits", "act_logits"],
        opset_version=opset,
        dynamo=dynamo,
        **dynamic,
    )
    return path


class _FirstOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]


def export_text_model(model, path, output="last_hidden_state"):
    ids, names = torch.randint(5, 50, (1, 40)), ["input_ids", "attention_mask"]
    torch.onnx.export(
        _FirstOutput(model).eval(),
        (ids, torch.ones_like(ids)),
        path,
        input_names=names,
        output_names=[output],
        dynamic_axes={name: {0: "batch", 1: "tokens"} for name in names},
        opset_version=17,
        dynamo=False,
    )
    return path
