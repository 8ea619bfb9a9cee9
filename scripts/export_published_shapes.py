"""Export graphs of the shapes whose timings on a board are published, for fit_estimate.py.

    python scripts/export_published_shapes.py -o shapes

Layers repeat with a period of three, so each encoder is exported with one layer and with four,
and the full depth follows from the difference. Weights are random. Needs the [reference] extra.
"""

import argparse
from pathlib import Path

from laya.common import DecisionModel
from transformers import ModernBertConfig, ModernBertModel

from export_baseline import HostEmbeddings, export

SHAPES = {
    "base": {"hidden_size": 768, "intermediate_size": 1152, "num_attention_heads": 12},
    "large": {"hidden_size": 1024, "intermediate_size": 2624, "num_attention_heads": 16},
}
ENCODER_LENGTHS = {"base": (64, 768, 1024), "large": (64, 256, 512, 768, 1024)}
LAYA_LENGTHS = {"base": (64, 768), "large": (64, 256, 512)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-o", "--output", type=Path, required=True)
    folder = parser.parse_args().output
    for size, shape in SHAPES.items():
        for layers in (1, 4):
            encoder = ModernBertModel(ModernBertConfig(num_hidden_layers=layers, **shape))
            for length in ENCODER_LENGTHS[size]:
                export(HostEmbeddings(encoder), length, folder / f"{size}-{layers}-{length}.onnx")
            for length in LAYA_LENGTHS[size] if layers == 1 else ():
                whole = HostEmbeddings(encoder, DecisionModel(encoder))
                export(whole, length, folder / f"{size}-laya-{length}.onnx")


if __name__ == "__main__":
    main()
