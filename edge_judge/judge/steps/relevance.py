"""Tell a result that has nothing to do with the request, though nothing in it says so."""

from edge_judge.judge.choice.index import Index
from edge_judge.judge.choice.meaning import Meaning
from edge_judge.judge.language.sentence import Sentence
from edge_judge.judge.language.tokens import lower, terms
from edge_judge.judge.steps.results import fields, unwrap
from edge_judge.judge.tools.profile import keys_of
from edge_judge.protocol import Step

_READ_CHARACTERS = 200
_FEWEST_WORDS = 4  # a bare reading or "done" has no topic to be off
_UNRELATED_COSINE = 0.2


def is_off_topic(step: Step, query: str, index: Index, meaning: Meaning, deadline: float) -> bool:
    """The encoder is asked only about a read whose result shares no word with the call."""
    profile = index.by_name.get(step.tool_name)
    if not profile or profile.tool.risk != "read":
        return False
    if not isinstance(text := unwrap(step.result), str):
        pairs = ((k[:40], v[:80] if isinstance(v, str) else "") for k, v in fields(step.result))
        text = ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in pairs)
    told, query = Sentence(text[:_READ_CHARACTERS]), query[:_READ_CHARACTERS]
    words = keys_of(told.tokens)
    if len(told.content) < _FEWEST_WORDS or words & (profile.terms | terms(query)):
        return False
    asked = [value for value in (step.args or {}).values() if isinstance(value, str)]
    if any(lower(value[:_READ_CHARACTERS]) in told.lower for value in asked[:32]):
        return False
    about = f"{profile.description[:_READ_CHARACTERS]} {query}"
    return meaning.similarity(told.text, about, deadline) < _UNRELATED_COSINE
