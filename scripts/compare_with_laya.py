"""Compare a bundle, through the socket, with the `laya` package on the same checkpoint.

edge-judge convert stand-in -o bundle --target sim --precision fp16
python scripts/compare_with_laya.py stand-in bundle         # [reference] and [dev] extras
"""

import sys
import tempfile
from pathlib import Path

import laya

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.harness import PATIENT, open_model, serving
from support.laya_cases import CASES, laya_passes, our_passes, probabilities


def main(checkpoint: str, bundle: str) -> None:
    agent, model = laya.load(checkpoint, device="cpu"), open_model(Path(bundle))[0]
    equal, gaps = 0, []
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder), bundle) as (_, client):
        for state, questions in CASES:
            ours, theirs = our_passes(model, state, questions), laya_passes(agent, state, questions)
            equal += sum(one == other for one, other in zip(ours, theirs, strict=True))
            answers = client.system_one(state, questions, deadline_ms=10 * PATIENT).answers
            for name, answer in agent.system_one(state, questions)["answers"].items():
                own = probabilities(answers[name])
                gaps.append(max(abs(own[k] - p) for k, p in probabilities(answer).items()))
    print(f"{equal} of {len(gaps)} sequences are equal; the largest gap is {max(gaps):.5f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
