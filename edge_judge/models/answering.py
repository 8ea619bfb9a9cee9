"""Answer typed questions: by a head that was learned for the question, or else by the model."""

from collections.abc import Mapping

import msgspec

from edge_judge.errors import RequestError
from edge_judge.models.base import softmax
from edge_judge.models.learned import LearnedHead, text_features
from edge_judge.models.pooled import Pooled
from edge_judge.models.runner import Runner
from edge_judge.protocol import Answers, SystemOneRequest
from edge_judge.questions import answer, as_text


def answer_questions(
    request: SystemOneRequest, runner: Runner, heads: Mapping[str, LearnedHead], deadline: float
) -> Answers:
    model, questions = runner.model, request.questions
    try:
        state = msgspec.msgpack.decode(request.state)
    except (msgspec.DecodeError, UnicodeDecodeError, TypeError) as error:
        raise RequestError(f"`state` cannot be read: {error}") from None
    learned = {name: heads[q.task] for name, q in questions.items() if heads and q.task in heads}
    unlearned = {name: question for name, question in questions.items() if name not in learned}
    rows = dict(zip(unlearned, model.prepare(state, unlearned), strict=True))
    passes, truncated = [row.main for row in rows.values()], any(r.truncated for r in rows.values())
    if learned:
        assert isinstance(model, Pooled)
        main, cut = model.read_state(state)
        passes, truncated, words = [*passes, main], truncated or cut, text_features(as_text(state))
    vectors = runner.vectors(
        passes, deadline, [card for row in rows.values() for card in row.cards]
    )
    answers = {}
    for name, question in questions.items():
        if head := learned.get(name):
            order = [head.task.labels.index(option) for option in question.options]
            logits = head.logits(vectors[main], words)[order].astype(float)
        else:
            logits = model.logits(rows[name], [vectors[given] for given in rows[name].passes])
        answers[name] = answer(question, softmax(logits).tolist())
    usage = {"input_tokens": sum(len(given.ids) for given in passes), "output_tokens": 0}
    return Answers(model="", answers=answers, usage=usage, source="model", truncated=truncated)
