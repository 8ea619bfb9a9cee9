"""The `laya` package is the reference for every token and probability."""

import laya
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.harness import PATIENT, convert, open_model, serving
from support.laya_cases import CASES, laya_passes, our_passes, probabilities
from support.tiny_models import write_laya


@pytest.fixture(scope="module")
def agent(laya_source):
    return laya.load(str(laya_source), device="cpu")


@pytest.fixture(scope="module")
def model(laya_bundle):
    return open_model(laya_bundle)[0]


@pytest.mark.parametrize(("state", "questions"), CASES)
def test_tokens_are_layas(agent, model, state, questions):
    assert our_passes(model, state, questions) == laya_passes(agent, state, questions)


texts = st.lists(
    st.sampled_from(
        ["stop", " ", "号线", "[SEP]", "[MASK]", "\n", "fan ", "é", "6", '"', "x" * 30]
    ),
    max_size=120,
).map("".join)


@settings(max_examples=80)
@given(
    state=texts | st.lists(texts, max_size=3),
    options=st.lists(texts, min_size=1, max_size=12),
    asked=texts,
)
def test_tokens_are_layas_on_any_text(agent, model, state, options, asked):
    criteria = {f"o{index}": text for index, text in enumerate(options)}
    questions = {"q": {"type": "choice", "instructions": f"q {asked}", "criteria": criteria}}
    assert our_passes(model, state, questions) == laya_passes(agent, state, questions)


@pytest.mark.parametrize("shape", [{}, {"new_spelling": False, "head_layers": 0, "seed": 3}])
def test_probabilities_through_the_socket(short_tmp, shape):
    source = write_laya(short_tmp / "source", **shape)
    agent = laya.load(str(source), device="cpu")
    sure = 0
    with serving(short_tmp, convert(source, short_tmp / "bundle")) as (_, client):
        for state, questions in CASES:
            expected = agent.system_one(state, questions)
            reply = client.system_one(state, questions, deadline_ms=PATIENT)
            assert reply.usage["input_tokens"] == expected["usage"]["input_tokens"]
            assert reply.truncated or not expected["usage"]["truncated"]
            for name, answer in expected["answers"].items():
                ours = reply.answers[name]
                assert probabilities(ours) == pytest.approx(probabilities(answer), abs=0.005)
                assert ours.get("legend") == answer.get("legend")
                assert ours.get("confidence") == pytest.approx(
                    laya.confidence.jev_confidence(ours), abs=1e-4
                )
                sure += max(probabilities(answer).values()) > 0.7
    assert sure >= 5, "a model that is never sure would agree with anything"
