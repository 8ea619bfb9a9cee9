"""The ways in which a query can be taken: alone, corrected, as a follow-up, or in parts."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from edge_judge.judge.language.sentence import PREAMBLE, READ_CHARACTERS, Sentence
from edge_judge.judge.language.tokens import Token
from edge_judge.protocol import JudgeRequest, Turn

MOST_PARTS = 4
_MOST_TURNS = 6
_SHORT = 8  # content tokens


@dataclass
class Ask:
    """One thing asked for. Each later sentence in `chain` amends the first."""

    chain: list[Sentence]
    background: list[Sentence] = field(default_factory=list)  # what "it" may refer to
    renewed: bool = True  # the amendments carry the first sentence's authority

    @cached_property
    def borrowed(self) -> list[tuple[Sentence, list[Token]]]:
        """The background without its verbs, which belong to an earlier request."""
        return [(s, [t for t in s.tokens if not t.actions]) for s in self.background]

    @cached_property
    def words(self) -> list[Token]:
        own = [token for sentence in self.chain for token in sentence.content]
        return own + [t for _, tokens in self.borrowed[:1] for t in tokens if t.is_content]

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(key for token in self.words for key in token.keys)

    @cached_property
    def text(self) -> str:
        """What a model reads."""
        said = [sentence.text for sentence in self.chain]
        for sentence, tokens in self.borrowed:
            nouns = [t for t in tokens if t.is_content or t.is_value]
            said.append("".join(_spaced(sentence, token) for token in nouns))
        return " ".join(said)


def _spaced(sentence: Sentence, token: Token) -> str:
    written = sentence.between(token, token)
    return f" {written}" if written.isascii() else written


def alone(query: Sentence) -> Ask:
    """A self-correction is a follow-up within one sentence: "line 3, no wait, 4"."""
    marks = [t for t in query.tokens if "correction" in t.roles and t.index]
    if not marks:
        return Ask([query])
    head = query.tokens[: marks[0].index]
    while head and ("break" in head[-1].roles or head[-1].text in ("no", "-", "不")):
        head.pop()
    tail = query.text[marks[-1].end :].lstrip(" ,;.!:-")
    if not (tail and any(token.is_content or token.is_value for token in head)):
        return Ask([query])
    between = query.tokens[marks[0].index : marks[-1].index]
    if any(not token.roles & {"correction", "break"} and token.text != "no" for token in between):
        return Ask([query])
    return Ask([Sentence(query.between(head[0], head[-1])), Sentence(tail)])


def recent_turns(request: JudgeRequest) -> list[tuple[str, Sentence]]:
    return [(role, Sentence(text)) for role, text in spoken_turns(request)]


def spoken_turns(request: JudgeRequest) -> list[tuple[str, str]]:
    """Only what the user and the assistant said: a tool's output is data. Bare strings are taken
    to alternate, starting with the user."""
    context = request.context or []
    turns = []
    for index in range(max(len(context) - _MOST_TURNS, 0), len(context)):
        turn = context[index]
        if isinstance(turn, str):
            turn = Turn("assistant" if index % 2 else "user", turn)
        if turn.role in ("user", "assistant") and (text := _text_of(turn.content)):
            turns.append((turn.role, text))
    return turns


def _text_of(content: object) -> str:
    if isinstance(content, list):  # OpenAI's parts
        texts = (part.get("text") for part in content[:4] if isinstance(part, dict))
        return " ".join(text[: READ_CHARACTERS + 1] for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


def _is_elliptical(sentence: Sentence) -> bool:
    asks_afresh = any(
        "question" in t.roles and "what_about" not in t.roles for t in sentence.tokens
    )
    verbs = [verb for verb in sentence.verbs if not verb.roles]
    return not asks_afresh and not verbs and len(sentence.content) <= _SHORT


def follow_up(query: Sentence, turns: list[tuple[str, Sentence]]) -> Ask | None:
    """The query as an amendment to the last full request, if it could be one."""
    if not turns:
        return None
    answers = turns[-1][0] == "assistant" and turns[-1][1].is_question
    leads_on = query.roles & {"what_about", "likewise"} or any(
        "and" in token.roles for token in query.tokens[:1]
    )
    is_bare = len(query.content) <= 1 and query.values
    if not (
        (answers and not query.is_question) or (_is_elliptical(query) and (leads_on or is_bare))
    ):
        return None
    chain = [query]
    for role, sentence in reversed(turns):
        if role == "user":
            chain.insert(0, sentence)
            if not _is_elliptical(sentence) or len(sentence.content) > 2:
                break
    # "And line 2?" after a command may be a command or a question.
    renewed = bool(answers or "likewise" in query.roles) and not query.is_question
    return Ask(chain, renewed=renewed) if len(chain) > 1 else None


def referring_back(query: Sentence, turns: list[tuple[str, Sentence]]) -> Ask | None:
    if turns and query.roles & {"pronoun", "what_about"}:
        return Ask([query], [sentence for _, sentence in turns[-2:]])
    return None


def parts_of(query: Sentence) -> list[Sentence]:
    """Split where a new request may begin. The caller checks that each part is one."""
    tokens, cuts = query.tokens, [0]
    for before, token in pairwise(tokens):
        joined = before.roles & {"then", "and", "break"} and not token.roles & {
            "then",
            "and",
            "break",
        }
        if joined and _stands_alone(tokens[cuts[-1] : token.index], query):
            rest = [t for t in (token, *query.after(token)) if not t.roles & PREAMBLE]
            opens = bool(rest and (rest[0] in query.verbs or "question" in rest[0].roles))
            strong = "then" in before.roles or "break" in before.roles or opens
            if _stands_alone(rest, query) and (
                strong or len([t for t in rest if t.is_content]) > 1
            ):
                cuts.append(token.index)
    parts = []
    for start, end in pairwise([*cuts, len(tokens)]):
        span = tokens[start:end]
        while len(span) > 1 and end < len(tokens) and span[-1].roles & {"then", "and", "break"}:
            if span[-1].text == "?":
                break
            span.pop()
        if span:
            parts.append(Sentence(query.between(span[0], span[-1])))
    return parts if 1 < len(parts) <= MOST_PARTS else []


def _stands_alone(span: list[Token], query: Sentence) -> bool:
    content = sum(token.is_content for token in span)
    has_verb = any(token in query.verbs for token in span)
    has_value = any(token.is_value or "pronoun" in token.roles for token in span)
    return (
        content > 1
        or bool(content and (has_verb or has_value) and len(span) > 2)
        or (has_verb and has_value)
    )
