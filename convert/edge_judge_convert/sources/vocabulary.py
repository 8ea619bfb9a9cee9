"""Find a model's tokenizer, and the special tokens that it uses."""

from pathlib import Path
from typing import Any

import msgspec

from edge_judge.errors import UsageError
from edge_judge.models.tokenizer import Tokenizer
from edge_judge_convert.sources.base import optional_json, read_json, require_file

_NAME = "tokenizer.json"


def find_tokenizer(folder: Path) -> Path:
    places = [folder / "tokenizer" / _NAME, folder / _NAME, folder / "onnx" / _NAME]
    return require_file(
        next((path for path in places if path.exists()), folder / _NAME),
        "Put the model's tokenizer beside it: "
        "`AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)` writes that file.",
    )


def write_plain_tokenizer(source: Path, destination: Path) -> None:
    """Published tokenizers often pad and silently truncate. The daemon must see true lengths."""
    settings = read_json(source, dict[str, Any]) | {"padding": None, "truncation": None}
    destination.write_bytes(msgspec.json.encode(settings))


def load_tokenizer(path: Path) -> Tokenizer:
    try:
        return Tokenizer(path)
    except Exception as error:  # the library raises a bare Exception
        raise UsageError(f"{path} is not a tokenizer: {error}") from None


def special_tokens(path: Path, *roles: str) -> list[tuple[str, int]]:
    """The text and id of each. An encoder's config may give other ids, and is not to be trusted."""
    settings = optional_json(path.with_name("special_tokens_map.json"))
    settings |= optional_json(path.with_name("tokenizer_config.json"))
    tokenizer, found = load_tokenizer(path), []
    for role in roles:
        token = settings.get(f"{role}_token") or f"[{role.upper()}]"
        text = token["content"] if isinstance(token, dict) else token
        if (token_id := tokenizer.id_of(text)) is None:
            raise UsageError(
                f"{path} has no {role} token ({text}). Name it in tokenizer_config.json beside it."
            )
        found.append((text, token_id))
    return found
