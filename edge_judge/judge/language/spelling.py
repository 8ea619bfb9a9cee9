"""Slips of the keyboard."""

from collections.abc import Iterable

from edge_judge.judge.language.tokens import Token

_SHORTEST = 6  # among shorter words, one slip makes another word


def is_misspelling(token: Token, stems: Iterable[str]) -> bool:
    """Whether a word that the lexicon lacks is one slip away from one of these."""
    if len(token.text) < _SHORTEST or token.actions or token.concepts or not token.keys:
        return False
    return any(
        len(known) >= _SHORTEST - 1
        and known[:2] == token.text[:2]
        and (_one_slip(token.keys[-1], known) or _one_slip(token.text, known))
        for known in stems
    )


def is_abbreviation(token: Token, stems: Iterable[str]) -> bool:
    """As "comp" is of "compressor". It is trusted only right beside a number."""
    short = token.text
    plain = len(short) >= 3 and token.is_content and not (token.actions or token.roles)
    return plain and any(len(known) > len(short) + 1 and known.startswith(short) for known in stems)


def _one_slip(one: str, other: str) -> bool:
    same = next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), None)
    if same is None:
        return abs(len(one) - len(other)) == 1
    one, other = one[same:], other[same:]
    swapped = one[:2] == other[1::-1] and one[2:] == other[2:]
    return swapped or one[1:] in (other, other[1:]) or one == other[1:]
