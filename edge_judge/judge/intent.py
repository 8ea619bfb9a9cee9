"""The four kinds of request."""

from edge_judge.judge.language.sentence import Sentence
from edge_judge.judge.tools.profile import Profile


def intent_of(query: Sentence, chosen: Profile | None) -> str:
    verbs = [verb.actions[0] for verb in query.verbs if not verb.roles]
    if "compose" in verbs[:2] and not (
        chosen and chosen.known_to_act and "compose" not in chosen.actions
    ):
        return "generate"
    if not chosen and ("social" in query.roles or not query.content) and not verbs:
        return "chat"
    if query.asks or (chosen and chosen.reads):
        return "query"
    return "operate" if chosen or verbs else "chat"
