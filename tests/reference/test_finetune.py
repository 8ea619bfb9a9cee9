"""Training with the real PyTorch, on tiny random encoders."""

import json
import random

import numpy as np
import pytest

from edge_judge.bundle import Bundle
from edge_judge_convert.learning.finetune import Trainer
from edge_judge_convert.sources import read_source
from edge_judge_convert.sources.locate import locate
from support import tiny_models
from support.harness import PATIENT, convert, open_model, refusal, run, serving


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "modernbert"])
def test_pytorch_computes_what_the_bundle_does(tmp_path, kind):
    source = tiny_models.write_encoder(tmp_path / "source", kind)
    model, vector_of = open_model(convert(source, tmp_path / "bundle"))
    trainer = Trainer(read_source(locate(str(source))), model)
    trainer._fast = False
    for text, vector in trainer.vectors(["stop", "start the fan on line two", "fan " * 40]).items():
        if text:
            np.testing.assert_allclose(vector, vector_of(model.read(text)[0]), atol=5e-3)


def test_the_trained_encoder_is_converted_and_served(short_tmp, encoder_source, encoder_bundle):
    rng, words = random.Random(0), ["the", "line", "fan", "pump", "now", "two", "please"]
    rows = [
        {"text": " ".join([verb, *rng.sample(words, 3)]), "label": f"L{number}"}
        for number, verb in enumerate(("start", "stop", "read"))
        for _ in range(40)
    ]
    (short_tmp / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command = (
        "learn",
        short_tmp / "rows.jsonl",
        "--bundle",
        encoder_bundle,
        "-o",
        short_tmp / "new",
        "--finetune",
    )
    assert "--source" in refusal(*command)
    done = run(*command, "--source", encoder_source)
    assert done.returncode == 0, done.stderr
    old, new = (Bundle.open(folder).manifest for folder in (encoder_bundle, short_tmp / "new"))
    assert new.files["sim.weights"] != old.files["sim.weights"] and new.learned[0].finetuned
    assert new.agreement["onnxruntime"].rate >= 0.99
    with serving(short_tmp, short_tmp / "new") as (_, client):
        assert client.judge("stop the pump now", deadline_ms=PATIENT).intent == "L1"
