"""What the converter refuses, it refuses by name."""

import json
import shutil

import numpy as np
import onnx
import pytest
from onnx import helper

from edge_judge.bundle import Bundle
from edge_judge.errors import UsageError
from edge_judge_convert.sources import read_source
from edge_judge_convert.sources.locate import locate
from support.harness import convert, open_model, refusal
from support.tiny_models import WIDTH, write_encoder, write_laya


def read(path):
    return read_source(locate(str(path)))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda w: w.pop("scorer.1.bias"), "lacks the tensor scorer.1.bias"),
        (lambda w: w.table("encoder.adapter.weight", 2), r"does not use \(encoder.adapter.weight"),
        (lambda w: w.table("type_emb.weight", 4, WIDTH), r"type_emb.weight has shape \(4, 64\)"),
        (lambda w: w["scorer.3.bias"].fill(np.nan), "scorer.3.bias holds NaN"),
    ],
)
def test_tensors_are_accounted_for(tmp_path, edit, message):
    with pytest.raises(UsageError, match=message):
        read(write_laya(tmp_path, edit=edit))


def test_the_parallel_option_layout_is_refused(tmp_path):
    with pytest.raises(UsageError, match="`option_layout` is 'parallel'"):
        read(write_laya(tmp_path, option_layout="parallel"))


def test_both_spellings_of_rotary_settings_are_read(tmp_path):
    for spelling in (True, False):
        network = read(write_laya(tmp_path / str(spelling), new_spelling=spelling)).network
        found = [(block.attention.rotary_base, block.attention.window) for block in network.blocks]
        assert found == [(160000, None), (100, 16), (100, 16), (160000, None)]


def test_special_tokens_come_from_the_tokenizer_and_temperatures_are_clamped(laya_source):
    head = read(laya_source).head
    assert (head.cls_id, head.sep_id, head.mask_id) == (2, 3, 4)  # the encoder's config says 1
    assert head.temperatures == (1.5, 0.5, 0.8)


def test_a_checkpoint_in_a_subfolder_is_its_own_model(tmp_path):
    write_laya(write_laya(tmp_path) / "multilingual", max_len=96)
    assert [read(path).head.max_length for path in (tmp_path, tmp_path / "multilingual")] == [
        192,
        96,
    ]


def test_faults_in_a_folder_are_named(tmp_path):
    source = write_encoder(tmp_path / "source")
    config = json.loads((source / "config.json").read_text())
    faults = [
        ("model.safetensors", b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        ("model.safetensors", b"cut short", "is damaged"),
        ("model.safetensors", None, "neither model.safetensors nor model.onnx"),
        ("tokenizer.json", None, "tokenizer.json is missing"),
        ("config.json", json.dumps(config | {"model_type": "t5"}).encode(), "a `t5` model"),
    ]
    for index, (name, content, message) in enumerate(faults):
        copy = shutil.copytree(source, tmp_path / str(index))
        (copy / name).write_bytes(content) if content else (copy / name).unlink()
        with pytest.raises(UsageError, match=message):
            read(copy)


def test_a_path_that_does_not_exist_is_not_sent_to_the_hub(tmp_path):
    assert "is not a folder" in refusal(
        "convert", "./absent", "-o", tmp_path / "b", "--target", "sim"
    )


def test_faults_in_an_onnx_file_are_named(tmp_path):
    graph = helper.make_graph([helper.make_node("MatMulInteger", ["a", "b"], ["c"])], "g", [], [])
    onnx.save(helper.make_model(graph), tmp_path / "quantised.onnx")
    (tmp_path / "pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "text.onnx").write_text("not a model")
    expected = {
        "quantised": "already quantised.*MatMulInteger",
        "pointer": "git lfs pull",
        "text": "not an ONNX",
    }
    for name, message in expected.items():
        with pytest.raises(UsageError, match=message):
            read(tmp_path / f"{name}.onnx")


def test_a_published_onnx_encoder_converts_in_mixed_precision(tmp_path):
    bundle = convert("Xenova/all-MiniLM-L6-v2", tmp_path / "b", precision="mixed", lengths=(32,))
    assert Bundle.open(bundle).manifest.int8_share > 0.2
    model, vector = open_model(bundle)
    pump, reworded, other = (
        vector(model.read(text)[0]) for text in ("stop the pump", "halt the pump", "a fine poem")
    )
    assert pump @ reworded > 0.7 > 0.3 > pump @ other

    shutil.copy(locate("Xenova/all-MiniLM-L6-v2").onnx, tmp_path / "alone.onnx")
    with pytest.raises(UsageError, match=r"tokenizer\.json is missing"):
        read(tmp_path / "alone.onnx")
