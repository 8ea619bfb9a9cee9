"""Which words of a sentence a tool accounts for."""

from collections.abc import Collection

from edge_judge.judge.language.lexicon import is_chinese
from edge_judge.judge.language.sentence import Sentence
from edge_judge.judge.language.spelling import is_misspelling
from edge_judge.judge.language.tokens import Token, character_pairs
from edge_judge.judge.tools.profile import Profile


def is_known(token: Token, profile: Profile) -> bool:
    return (
        not profile.terms.isdisjoint(token.keys)
        or not profile.kin_terms.isdisjoint(token.keys)
        or (token.is_content and token.text in profile.characters)
        or is_misspelling(token, profile.own_terms)
    )


def is_part_of_a_name(token: Token, sentence: Sentence, profile: Profile) -> bool:
    """A grammar word that is none here: "shift" for `get_shift_output`, or the 后 of 后盖."""
    if not is_chinese(token.text):
        return token.text in profile.name_words
    pairs = character_pairs(sentence.lower, token.start, token.end)
    return len(token.text) == 1 and not profile.own_terms.isdisjoint(pairs)


def unknown_words(sentence: Sentence, profile: Profile, claimed: Collection[Token]) -> list[Token]:
    return [
        token
        for token in sentence.content
        if token not in claimed
        and not token.roles - {"trouble"}
        and not (token.actions and (profile.is_own_verb(token) or "read" in token.actions))
        and not is_known(token, profile)
    ]
