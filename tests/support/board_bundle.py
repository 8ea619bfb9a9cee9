"""A real rk3588 bundle, with the graphs that the stand-in NPU needs to compute its outputs."""

import shutil
from unittest import mock

from edge_judge.bundle import sha256_of
from edge_judge_convert import pipeline
from support.harness import convert
from support.tiny_models import write_laya


def make_board_bundle(folder):
    """Leaves `bundle` and `graphs` in the folder."""
    graphs, publish = folder / "graphs", pipeline.publish
    graphs.mkdir(parents=True)

    def keep_graphs(files, *rest):
        for name, compiled in files.items():
            if name.endswith(".rknn"):
                shutil.copy(f"{compiled.parent}.onnx", graphs / f"{sha256_of(compiled)}.onnx")
                shutil.copy(compiled.parent.with_name("npu.weights"), graphs)
        publish(files, *rest)

    with mock.patch.object(pipeline, "publish", keep_graphs):
        source = write_laya(folder / "tiny-laya")
        convert(source, folder / "bundle", "rk3588", "mixed", lengths=(48, 96))
    return folder
