"""sentence-transformers is the reference for each encoder family and its pooling."""

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from edge_judge_convert.sources.locate import locate
from support.harness import convert, open_model
from support.tiny_models import write_encoder

TEXTS = ["stop the fan", " 查询3号线温度 ", "open valve 12, " * 40]


def cosines(source, bundle):
    expected = SentenceTransformer(str(source), device="cpu").encode(
        TEXTS, normalize_embeddings=True
    )
    model, vector = open_model(bundle)
    return np.sum(expected * [vector(model.read(text)[0]) for text in TEXTS], axis=1)


@pytest.mark.parametrize(
    ("family", "pooling", "dense"),
    [
        ("bert", "mean_tokens", False),
        ("bert", "weightedmean_tokens", True),
        ("xlm-roberta", "max_tokens", False),
        ("modernbert", "cls_token", True),
    ],
)
def test_vectors_match(tmp_path, family, pooling, dense):
    source = write_encoder(tmp_path / "source", family, pooling, dense)
    assert cosines(source, convert(source, tmp_path / "bundle")).min() > 0.99999


def test_the_default_model_matches_in_mixed_precision(default_bundle):
    assert cosines(locate("default").folder, default_bundle).min() > 0.995
