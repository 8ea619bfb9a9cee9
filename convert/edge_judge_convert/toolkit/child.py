"""The only importer of the toolkit. Reads a `Build` on standard input."""

import sys
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from rknn.api import RKNN

from edge_judge.models.backends.fixed_length import run_padded
from edge_judge.models.tables import Tables
from edge_judge.system.lifetime import die_with_parent
from edge_judge_convert.toolkit import COMPILED, OUTPUTS, Build


def _check(status: int, step: str) -> None:
    if status != 0:
        sys.exit(f"{step} returned {status}")


def compile_graph(graph: str, compiled: Path, **options: Any) -> Any:
    toolkit = RKNN(verbose=True)  # only then does it print its operator table
    _check(toolkit.config(target_platform="rk3588"), "config")
    _check(toolkit.load_onnx(graph), "load_onnx")
    # The graph's own quantise/dequantise pairs are the plan. The toolkit must add none.
    _check(toolkit.build(**{"do_quantization": False} | options), "build")
    _check(toolkit.export_rknn(str(compiled)), "export_rknn")
    return toolkit


def main(folder: Path) -> None:
    die_with_parent()
    build = msgspec.json.decode(sys.stdin.buffer.read(), type=Build)
    toolkit, outputs = compile_graph(build.graph, folder / COMPILED), []
    if build.passes:
        _check(toolkit.init_runtime(), "init_runtime")
        tables = Tables(Path(build.tables))
        outputs = [
            run_padded(lambda inputs: toolkit.inference(inputs)[0], tables, given, build.length)
            for given in build.passes
        ]
    np.savez(folder / OUTPUTS, *outputs)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
