"""Tokenise no more of a text than will be read."""

from pathlib import Path
from typing import NamedTuple

import tokenizers

# Cutting a text can change the tokens next to the cut, so this many more are read and dropped.
_SPARE_TOKENS = 32
_CHARACTERS_PER_TOKEN = (6, 48)


class Tokens(NamedTuple):
    ids: list[int]
    cut: bool


class Tokenizer:
    def __init__(self, path: Path) -> None:
        loaded = tokenizers.Tokenizer.from_file(str(path))
        # tokenizers 1.0 encodes through a compiled object; Python 3.10 has only the older line.
        self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded

    @property
    def size(self) -> int:
        return max(self._tokenizer.get_vocab().values()) + 1

    def ids(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def frame(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The ids that go before and after a text."""
        bare, framed = (self._tokenizer.encode("a", add_special_tokens=on) for on in (False, True))
        ids = framed.ids[: sum(framed.attention_mask)]
        start = ids.index(bare.ids[0])
        return tuple(ids[:start]), tuple(ids[start + sum(bare.attention_mask) :])

    def id_of(self, token: str) -> int | None:
        return self._tokenizer.token_to_id(token)

    def read(self, text: str, limit: int, *, keep_end: bool = False) -> Tokens:
        """The first (or last) `limit` tokens, at a cost that follows `limit` and not the text."""
        for rate in _CHARACTERS_PER_TOKEN:
            span = (limit + _SPARE_TOKENS) * rate
            ids = self.ids(text[-span:] if keep_end else text[:span])
            if span >= len(text) or len(ids) >= limit + _SPARE_TOKENS:
                break
        cut = len(ids) > limit or span < len(text)
        return Tokens(ids[max(0, len(ids) - limit) :] if keep_end else ids[:limit], cut)
