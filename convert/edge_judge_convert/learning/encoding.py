"""A bundle on the simulator, in this process: vectors for texts, and the judge itself."""

import time
from collections.abc import Iterable, Mapping

import numpy as np

from edge_judge.bundle import Bundle
from edge_judge.judge import gate
from edge_judge.judge.model_stage import ModelStage
from edge_judge.judge.policy.settings import Thresholds
from edge_judge.models.learned import LearnedHead, load_heads
from edge_judge.models.pooled import SentenceEncoder
from edge_judge.models.tables import Array
from edge_judge.protocol import Verdict
from edge_judge.workers.jobs import open_runner
from edge_judge.workers.messages import Start
from edge_judge_convert.learning.examples import Example
from edge_judge_convert.trial import vectors_of

Vectors = Mapping[str, Array]


class Encoder:
    def __init__(self, bundle: Bundle) -> None:
        self._runner = open_runner(Start(str(bundle.folder), "sim", 0, None, 60), lambda _: None)
        assert isinstance(self._runner.model, SentenceEncoder)
        self.model = self._runner.model
        self.heads = load_heads(bundle.folder, bundle.manifest.learned)
        self._vectors = {"": np.zeros(self.model.width, np.float32)}

    def vectors(self, texts: Iterable[str]) -> Vectors:
        new = [text for text in dict.fromkeys(texts) if text not in self._vectors]
        passes = [self.model.read(text)[0] for text in new]
        vectors = vectors_of(self.model, self._runner.backend, passes, "Reading the rows")
        self._vectors |= zip(new, map(vectors.__getitem__, passes), strict=True)
        return self._vectors

    def verdicts(
        self, examples: Iterable[Example], heads: Mapping[str, LearnedHead]
    ) -> list[Verdict]:
        stage, verdicts = ModelStage(self._runner, heads), []
        for example in examples:
            assert example.request and example.catalogue
            stage.indexes.warm(example.catalogue)
            while stage.indexes.preparing:
                stage.indexes.use_idle_time()
            proposal = stage.propose(
                example.request, example.catalogue, time.monotonic() + 600, None
            )
            verdicts.append(gate.decide(proposal, example.request, example.catalogue, Thresholds()))
        return verdicts
