"""Compose English and Chinese examples of every shape from the built-in requests."""

import functools
import random
from importlib import resources
from typing import Any

import msgspec

from edge_judge.questions import Choice, Question
from edge_judge_convert.calibration.examples import Example, Part, share_of


class _Material(msgspec.Struct):
    en: list[str]
    zh: list[str]
    actions: list[tuple[str, str, str]]
    choice_instructions: list[str]
    questions: list[Question]


@functools.cache
def _material() -> _Material:
    text = (resources.files(__package__) / "builtin.toml").read_bytes()
    return msgspec.toml.decode(text, type=_Material)


def builtin_choice(rng: random.Random, chinese: bool = False) -> Choice:
    """Random options seldom hold the right one, which puts many answers near a boundary."""
    actions = rng.sample(_material().actions, rng.choice([2, 3, 4, 4, 4, 5, 6, 8]))
    style = rng.random()
    criteria: dict[str, Any]
    if style < 0.4:
        criteria = {name.replace("_", " "): None for name, _, _ in actions}
    else:
        criteria = {name: zh if chinese and style > 0.6 else en for name, en, zh in actions[:5]}
    instructions = _material().choice_instructions
    return Choice(criteria, instructions=rng.choice(instructions if chinese else instructions[:4]))


def builtin_examples(part: Part, count: int, longest: int, rng: random.Random) -> list[Example]:
    material = _material()
    requests = {False: share_of(material.en, part), True: share_of(material.zh, part)}

    def sentence(chinese: bool) -> str:
        numbers = {"n": rng.randint(1, 9), "m": rng.randint(10, 59), "big": rng.randint(100, 9999)}
        return rng.choice(requests[chinese]).format(**numbers)

    def state(index: int, chinese: bool) -> Any:
        if index % 40 == 7:  # a few long ones, from the longest length down
            sentences = max(2, longest // 10 >> index // 40 % 4)
            return " ".join(sentence(rng.random() < 0.3) for _ in range(sentences))
        shape = rng.random()
        if shape < 0.08:
            return [{"role": role, "content": sentence(chinese)} for role in ("user", "assistant")]
        if shape < 0.16:
            reading = {"value": round(rng.uniform(-5, 300), 1), "ok": rng.random() < 0.7}
            return {"request": sentence(chinese), "shift": rng.choice("ABC"), "last": reading}
        return " ".join(sentence(chinese) for _ in range(1 if shape < 0.85 else 2))

    examples = []
    for index in range(count):
        chinese = index % 5 in (1, 3)
        fixed = rng.random() < 0.3
        question = rng.choice(material.questions) if fixed else builtin_choice(rng, chinese)
        examples.append(Example(state(index, chinese), question))
    return examples
