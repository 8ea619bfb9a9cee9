"""What a tool's own words say about it: its verb, its subject and its parameters."""

import re
from collections.abc import Iterable
from functools import cached_property, lru_cache

from edge_judge.judge.arguments.parameter import Parameter, read_parameter
from edge_judge.judge.language.glossary import Gloss, false_short_forms
from edge_judge.judge.language.lexicon import is_chinese, neighbours, opposites
from edge_judge.judge.language.sentence import LOOKING, PREAMBLE, Sentence
from edge_judge.judge.language.tokens import Token, name_as_words, normalise
from edge_judge.judge.tools import schema
from edge_judge.judge.tools.definition import Tool

MOST_EXAMPLES = 8
_MOST_PARAMETERS, _MOST_OPTIONS = 32, 256
_DESCRIPTION_CHARACTERS, _EXAMPLE_CHARACTERS = 600, 200
_NEVER_A_NAME = frozenset({"if", "when", "not", "no", "or", "after", "before", "until", "is"})
_SENTENCE_END = re.compile(r"[;\n]|\.(?: |$)")


def keys_of(tokens: Iterable[Token]) -> frozenset[str]:
    return frozenset(key for token in tokens for key in token.keys)


class Profile:
    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self.name = Sentence(name_as_words(tool.name))
        self.description = normalise(tool.description[:_DESCRIPTION_CHARACTERS])
        sentences = [Sentence(text) for text in _SENTENCE_END.split(self.description) if text]
        # Later sentences hold caveats and name other tools, so only the first in each language
        # says what this one does.
        self.leads = list({is_chinese(s.text): s for s in reversed(sentences)}.values())
        self.examples = [Sentence(e[:_EXAMPLE_CHARACTERS]) for e in tool.examples[:MOST_EXAMPLES]]

        named = [t for t in self.name.tokens if t.actions and not t.inflected]
        described = [verb for lead in self.leads[::-1] for verb in _leading_verbs(lead)]
        # In `pump_start` and `light_set` the description tells which word is the verb.
        meant = {action for verb in described for action in verb.actions}
        verb = next((t for t in named if meant & {*t.actions}), None)
        verb = verb or next(iter(named or described), None)
        self.actions = frozenset(verb.actions[:1] if verb else ())
        if not named and verb and verb.keys[-1:] in (("report",), ("return",)):  # "Returns the..."
            self.actions = frozenset({"read"})
        self.actions |= {"read"} if tool.risk == "read" else set()
        self.neighbours = neighbours(self.actions)
        self.opposites = frozenset() if tool.risk == "read" else opposites(self.actions)
        self.reads = tool.risk == "read" or bool(self.actions & LOOKING)
        self.known_to_act = tool.risk != "read" and not self.reads and bool(self.actions)
        self.subject = [t for t in self.name.content if t is not verb]
        shown = [verb for example in self.examples for verb in _leading_verbs(example)]
        self._own_verbs = {
            key
            for token in (*described, *shown)
            if not self.opposites & {*token.actions[:1]}
            for key in (token.keys[-1:] if token.text.isascii() else [token.text])
        }
        self.name_terms = keys_of(self.name.tokens)
        self.languages = {
            is_chinese(t.text) for s in (*sentences, *self.examples) for t in s.content
        }
        self._in_english = not any(self.languages)
        said = [t for s in (self.name, *self.leads) for t in s.tokens] if self._in_english else []
        self.gloss = Gloss(" ".join(t.text for t in said if t not in (verb, *described)))
        self.lead_terms = self.name_terms | keys_of(t for s in self.leads for t in s.tokens)
        self.lead_terms |= self.gloss.keys
        # Only with all of its name in Chinese can other Chinese words speak against it.
        if self.gloss.text and all(
            t.concepts or t.actions or Gloss(t.text).text for t in self.subject
        ):
            self.languages.add(True)
        self.kin_terms: frozenset[str] = frozenset()  # of other tools for the same thing
        self._described = keys_of(t for s in sentences for t in s.tokens)

    @cached_property
    def parameters(self) -> list[Parameter]:
        found, required = schema.properties(self.tool.parameters)
        names = sorted({*found, *required}, key=lambda name: (name not in required, name))
        parameters, options_left = [], _MOST_OPTIONS
        for name in names[:_MOST_PARAMETERS]:
            own, root = found.get(name, {}), self.tool.parameters
            parameter = read_parameter(name, own, name in required, root, max(options_left, 0))
            parameter.subject = keys_of(self.subject) - parameter.names
            if self._in_english:
                parameter.add_chinese()
            options_left -= len(parameter.options)
            parameters.append(parameter)
        return parameters

    @cached_property
    def own_terms(self) -> frozenset[str]:
        """Words for the tool and its parameters, as against sample values in its examples."""
        return self.lead_terms.union(*(p.labels for p in self.parameters))

    @cached_property
    def terms(self) -> frozenset[str]:
        shown = keys_of(token for example in self.examples for token in example.tokens)
        return self.own_terms.union(self._described, shown, *(p.terms for p in self.parameters))

    @cached_property
    def characters(self) -> frozenset[str]:
        """Chinese shortens a noun to one of its characters: 炉 for 加热炉."""
        nouns = (t.text for lead in self.leads for t in lead.content if not t.actions)
        own = frozenset(filter(is_chinese, "".join(nouns)))
        own = own.union(
            self.gloss.characters, *(parameter.characters for parameter in self.parameters)
        )
        heads = (head for parameter in self.parameters for head in parameter.heads)
        return own - false_short_forms(
            " ".join([self.name.text, *(s.text for s in self.leads), *heads])
        )

    @cached_property
    def name_words(self) -> frozenset[str]:
        named = (token for parameter in self.parameters for token in parameter.name_tokens)
        return frozenset(token.text for token in (*self.name.tokens, *named)) - _NEVER_A_NAME

    def is_own_verb(self, token: Token) -> bool:
        """Whether the word, taken as a verb, asks for what this tool does."""
        if self.actions & {*token.actions}:
            return True
        return not self.opposites & {*token.actions} and not self._own_verbs.isdisjoint(token.keys)


@lru_cache(256)
def profile_of(tool: Tool) -> Profile:
    """For the front process, which has no index of a whole catalogue."""
    return Profile(tool)


def _leading_verbs(sentence: Sentence) -> list[Token]:
    """Its first verb, or both of "open or close". An English one need not be in the lexicon."""
    tokens = [token for token in sentence.tokens if not token.roles & PREAMBLE]
    if not tokens or sentence.is_question:
        return []
    if is_chinese(tokens[0].text) or tokens[0].is_value:
        verbs = [token for token in tokens if token.actions]
        return [max(verbs, key=lambda verb: len(verb.text) > 1)] if verbs else []
    takes_an_object = any(token.roles & {"article", "link"} for token in tokens[1:2])
    return tokens[:1] if tokens[0].actions or (tokens[0].is_content and takes_an_object) else []
