"""The host's side of each kind of model: text to passes, and outputs to probabilities."""

from pathlib import Path

from edge_judge.bundle.manifest import EncoderHead, Head, LayaHead
from edge_judge.models.base import Model
from edge_judge.models.laya import Laya
from edge_judge.models.pooled import Classifier, SentenceEncoder


def load_model(folder: Path, head: Head, longest: int) -> Model:
    if isinstance(head, LayaHead):
        return Laya(folder, head, longest)
    if isinstance(head, EncoderHead):
        return SentenceEncoder(folder, head, longest)
    return Classifier(folder, head, longest)
