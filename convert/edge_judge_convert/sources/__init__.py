"""Read a model, in any supported form, into one `Source`."""

from edge_judge_convert.sources.base import Source
from edge_judge_convert.sources.laya import LAYA_CONFIG, read_laya
from edge_judge_convert.sources.locate import Location
from edge_judge_convert.sources.onnx_model import read_onnx
from edge_judge_convert.sources.pooled import read_pooled


def read_source(location: Location) -> Source:
    if location.onnx:
        return read_onnx(location.onnx)
    if (location.folder / LAYA_CONFIG).exists():
        return read_laya(location.folder)
    return read_pooled(location.folder)
