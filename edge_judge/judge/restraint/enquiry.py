"""Restraint for tools that only read: a looser test than a command's, since less is at stake."""

from edge_judge.judge.arguments.binding import Binding
from edge_judge.judge.language.lexicon import is_chinese
from edge_judge.judge.language.sentence import LOOKING
from edge_judge.judge.language.tokens import Token
from edge_judge.judge.restraint.commands import HEDGES
from edge_judge.judge.tools.profile import Profile
from edge_judge.judge.tools.vocabulary import is_known, is_part_of_a_name

# Each of these is as usual in a plain question as in a hedge.
_USUAL_IN_QUESTIONS = frozenset({"or", "can", "could", "would", "还是", "可以", "如何", "怎么"})
_NOT_REQUESTS = frozenset({*LOOKING, "set", "next", "previous", "compose", "complete"})


def objection_to_reading(binding: Binding, profile: Profile) -> str | None:
    sentence = binding.sentence
    for token in sentence.tokens:
        if token in binding.claimed or is_part_of_a_name(token, sentence, profile):
            continue
        if role := _hedge(token, binding):
            return f"{token.text!r} {HEDGES[role]}"
        if _is_another_action(token, binding, profile):
            return f"{token.text!r} is an action that this tool does not take"
    return None


def _hedge(token: Token, binding: Binding) -> str | None:
    sentence = binding.sentence
    if "refusal" in token.roles:
        return "refusal"
    before = next(sentence.before(token), None)
    if before and not sentence.is_question:
        checked = token.inflected and token.text.endswith("ed") and before.text in ("i", "we")
        if checked or (token.text == "过" and before.actions):
            return "report"
    if token.text in _USUAL_IN_QUESTIONS or (len(token.text) == 1 and token.text not in "谁若等"):
        return None
    if "condition" in token.roles and not (before and "read" in before.actions):
        following = next(sentence.after(token), None)
        asks_when = "question" in token.roles and (
            sentence.is_question and bool(following and following.roles & {"auxiliary", "schedule"})
        )
        return None if asks_when or (before and "person" in before.roles) else "condition"
    if "musing" in token.roles:
        return "musing"
    if not sentence.asks:
        return next((role for role in ("negation", "report") if role in token.roles), None)
    return None


def _is_another_action(token: Token, binding: Binding, profile: Profile) -> bool:
    """In a question, "running" is a state; with an object after it, it is an action."""
    if not token.actions or token.roles or is_known(token, profile) or profile.is_own_verb(token):
        return False
    sentence = binding.sentence
    if not sentence.asks:
        return not LOOKING & {*token.actions} and (token.inflected or token in sentence.verbs)
    if _NOT_REQUESTS & {*token.actions[:1]} and "to" not in sentence.roles:
        return False
    later = [t for t in sentence.after(token) if not t.roles & {"article", "softener"}][:2]
    if is_chinese(token.text):
        return "object" in sentence.roles or any(t in binding.claimed for t in later[:1])
    return bool(later and not later[0].roles and any(t in binding.claimed for t in later))
