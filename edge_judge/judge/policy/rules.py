"""Operator rules: a phrase or a pattern decides, before any model is asked."""

import dataclasses
import time
import unicodedata
from collections.abc import Sequence
from typing import Any

import msgspec
import regex

from edge_judge.bundle.manifest import MAX_TOKENS
from edge_judge.errors import UsageError
from edge_judge.judge.language.sentence import PREAMBLE, Sentence, load_libraries
from edge_judge.judge.policy.settings import Rule
from edge_judge.judge.proposal import Proposal
from edge_judge.judge.restraint.commands import Scrutiny
from edge_judge.judge.tools.catalogue import Catalogue
from edge_judge.judge.tools.definition import Tool
from edge_judge.judge.tools.profile import Profile
from edge_judge.judge.tools.schema import properties
from edge_judge.protocol import JudgeRequest

# Rules run in the front process, which has no tokenizer and no time for unbounded work.
READ_CHARACTERS = 4 * MAX_TOKENS
_TIME_LIMIT_S = 0.02
_NOT_IN_A_WORD = r"(?<![a-z0-9])", r"(?![a-z0-9]|[.,-]\d)"
_NOT_IN_A_NUMBER = r"(?<![\d零一二两三四五六七八九十百千])"


def _normal(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).replace("’", "'").split())


def _phrase_pattern(phrase: str) -> str:
    """Whole words and whole numbers: "line 1" is not in "line 12", nor 一号 in 十一号."""
    if not (phrase := _normal(phrase).rstrip(".。!")):
        raise regex.error("a phrase is empty")
    before, after = _NOT_IN_A_WORD
    if not phrase[0].isascii():
        before = _NOT_IN_A_NUMBER if unicodedata.numeric(phrase[0], -1) >= 0 else ""
    return before + regex.escape(phrase) + (after if phrase[-1].isascii() else "")


class Rules:
    def __init__(self, rules: Sequence[Rule]) -> None:
        if any(rule.tool for rule in rules):
            load_libraries()
        self._compiled = []
        for index, rule in enumerate(rules):
            name = rule.name or f"rules[{index}]"
            phrases = [rule.phrase] if isinstance(rule.phrase, str) else rule.phrase or [""]
            try:
                longest_first = sorted(phrases, key=len, reverse=True)
                source = rule.pattern or "|".join(map(_phrase_pattern, longest_first))
                self._compiled.append((name, rule, regex.compile(source, regex.IGNORECASE)))
            except regex.error as error:
                raise UsageError(f"`{name}` cannot be used: {error}") from None

    def propose(self, request: JudgeRequest, catalogue: Catalogue) -> Proposal | None:
        if not self._compiled:
            return None
        query, facts = _normal(request.query[:READ_CHARACTERS]), request.state or {}
        stop = time.monotonic() + _TIME_LIMIT_S
        for name, rule, pattern in self._compiled:
            if any(facts.get(key) != value for key, value in rule.state.items()):
                continue
            try:
                match = pattern.search(query, timeout=max(stop - time.monotonic(), 0.002))
            except TimeoutError:  # it might have matched, so nothing after it may decide
                thought = f"The operator's {name} took too long on this query."
                return Proposal(decision="escalate", source="rule", thought=thought)
            if match:
                tool = catalogue.tools.get(rule.tool or "")
                found = {k: _typed(v, k, tool) for k, v in match.groupdict().items() if v}
                return Proposal(
                    decision=rule.decision,
                    source="rule",
                    thought=f"The operator's {name} matched {match[0][:80]!r}.",
                    tool_name=rule.tool,
                    args=rule.args | found if rule.tool else {},
                    truncated=len(request.query) > READ_CHARACTERS,
                    commanded=bool(tool and tool.risk != "read")
                    and _is_command(query, match, rule, tool),
                )
        return None


def _is_command(query: str, match: Any, rule: Rule, tool: Tool | None) -> bool:
    """What the rule matched needs no accounting for, but all that stands around it does."""
    sentence = Sentence(query)
    if sentence.cut or not tool or len(sentence.text) != len(query):
        return False
    matched = [t for t in sentence.tokens if t.start < match.end() and t.end > match.start()]
    around = [token for token in sentence.tokens if token not in matched]
    # Words that the operator wrote out in full are a command because the operator says so.
    if rule.phrase is not None and all(t.roles & (PREAMBLE | {"break"}) for t in around):
        return "?" not in query[match.end() :] or "request" in sentence.roles
    # A wildcard can match a hedge or a report, so only nouns and values are taken on trust.
    trusted = [t for t in matched if t.is_value or not (t.roles or t.inflected)]
    bare = dataclasses.replace(tool, parameters={}, examples=tool.examples[:2])
    return not Scrutiny(sentence, Profile(bare), dict.fromkeys(trusted)).objection()


def _typed(text: str, name: str, tool: Tool | None) -> Any:
    """A captured group as the type that its parameter takes. The gate judges the result."""
    schema = properties(tool.parameters)[0].get(name) if tool else None
    if schema and schema.get("type") == "string":
        return text
    try:
        return msgspec.json.decode(
            text.lstrip("0") if text.isdigit() and int(text) else text, type=int | float | bool
        )
    except (msgspec.DecodeError, ValueError):
        return text
