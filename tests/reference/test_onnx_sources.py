"""Graphs as PyTorch really exports them."""

import shutil

import laya
import numpy as np
import onnx
import pytest
import torch
import transformers

from edge_judge import RequestError
from edge_judge.bundle import Bundle
from support.harness import PATIENT, convert, open_model, refusal, serving
from support.laya_cases import choice
from support.onnx_export import export_laya, export_text_model
from support.tiny_models import write_encoder

pytestmark = pytest.mark.filterwarnings("ignore")
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@pytest.mark.parametrize(("opset", "dynamo"), [(14, False), (17, False), (18, True)])
def test_laya_gives_the_same_answers_as_from_safetensors(
    tmp_path, laya_source, laya_bundle, opset, dynamo
):
    folder = shutil.copytree(laya_source, tmp_path / "export")
    (folder / "model.safetensors").unlink()
    export_laya(
        laya.load(str(laya_source), device="cpu").model, folder / "laya.onnx", opset, dynamo
    )
    bundle = convert(folder / "laya.onnx", tmp_path / "bundle")

    assert Bundle.open(bundle).manifest.head == Bundle.open(laya_bundle).manifest.head
    (model, expected), (_, ours) = open_model(laya_bundle), open_model(bundle)
    for length in (12, 60, 192):
        given = model.sample_pass(length)
        np.testing.assert_allclose(ours(given), expected(given), atol=0.01)


@pytest.mark.parametrize("family", ["bert", "xlm-roberta", "modernbert"])
def test_an_encoder_with_external_data(tmp_path, family):
    source = write_encoder(tmp_path / "source", family)
    model, expected = open_model(convert(source, tmp_path / "expected"))
    graph = export_text_model(
        transformers.AutoModel.from_pretrained(source), source / "encoder.onnx"
    )
    onnx.save(onnx.load(graph), graph, save_as_external_data=True, location="weights.bin")

    _, ours = open_model(convert(graph, tmp_path / "bundle"))
    given = model.sample_pass(50)
    assert ours(given) @ expected(given) > 0.99999
    (source / "weights.bin").unlink()
    assert "weights.bin is missing" in refusal(
        "convert", graph, "-o", tmp_path / "b", "--target", "sim"
    )


def test_a_classifier_serves_its_labels(short_tmp):
    original = transformers.AutoModelForSequenceClassification.from_pretrained(SST2)
    tokenizer = transformers.AutoTokenizer.from_pretrained(SST2)
    tokenizer.save_pretrained(short_tmp / "sst2")
    original.config.save_pretrained(short_tmp / "sst2")
    graph = export_text_model(original, short_tmp / "sst2" / "model.onnx", "logits")

    with serving(short_tmp, convert(graph, short_tmp / "bundle", lengths=(32,))) as (_, client):
        for text in ("A joy from start to finish.", "Dull and far too long.", "It is a film."):
            with torch.no_grad():
                expected = original(**tokenizer(text, return_tensors="pt")).logits[0].softmax(0)
            asked = {"mood": choice(["positive", "NEGATIVE"])}
            ours = client.system_one(text, asked, deadline_ms=PATIENT).answers["mood"]
            assert ours["probabilities"]["positive"] == pytest.approx(float(expected[1]), abs=0.005)
        with pytest.raises(RequestError, match="labels: NEGATIVE, POSITIVE"):
            client.system_one("fine", {"mood": choice(["positive", "neutral"])})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda hidden: hidden.cumsum(1), "uses CumSum"),
        (lambda hidden: hidden * hidden.abs(), "computes something other than"),
    ],
)
def test_a_graph_that_does_more_is_refused(tmp_path, change, message):
    source = write_encoder(tmp_path / "source")
    model = transformers.AutoModel.from_pretrained(source)
    model.encoder.layer[1].intermediate.register_forward_hook(lambda _m, _i, out: change(out))
    graph = export_text_model(model, source / "encoder.onnx")
    assert message in refusal("convert", graph, "-o", tmp_path / "bundle", "--target", "sim")
