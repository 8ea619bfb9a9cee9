"""What is said when no model answers: only what the operator wrote down beforehand."""

from collections.abc import Mapping

from edge_judge.judge.policy.settings import Fallback
from edge_judge.judge.proposal import Proposal
from edge_judge.protocol import Answers, Reason
from edge_judge.questions import Choice, Noul, Question, answer

_WHY: dict[Reason, str] = {
    "deadline": "No model could answer within the deadline.",
    "overloaded": "Too many requests are waiting.",
    "memory": "Memory is too short to run the model on this request.",
    "model_unavailable": "No model is running.",
}


def fallback_proposal(policy: Fallback, reason: Reason) -> Proposal:
    return Proposal(
        decision=policy.decision,
        source="fallback",
        reason=reason,
        thought=_WHY[reason],
        tool_name=policy.tool,
        args=policy.args,
        confidence=0.0,
    )


def fallback_answers(
    policy: Fallback, questions: Mapping[str, Question], reason: Reason
) -> Answers:
    answers = {
        name: answer(question, probabilities)
        for name, question in questions.items()
        if name in policy.answers and (probabilities := _certainty(question, policy.answers[name]))
    }
    return Answers(model="fallback", answers=answers, source="fallback", reason=reason)


def _certainty(question: Question, default: str | bool | int | float) -> list[float] | None:
    """None if the default is no answer to the question as it was asked this time."""
    if isinstance(question, Noul):
        return (
            None
            if isinstance(default, str) or not 0 <= default <= 1
            else [1.0 - default, float(default)]
        )
    if isinstance(default, bool) or str(default) not in question.options:
        levels = [] if isinstance(question, Choice) else question.criteria
        if not isinstance(default, str) or default not in levels:
            return None
        default = levels.index(default)
    return [float(option == str(default)) for option in question.options]
