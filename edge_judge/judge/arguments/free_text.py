"""Free text: a name or a description, in the user's own words."""

from itertools import groupby, pairwise

from edge_judge.judge.arguments.binding import Binding
from edge_judge.judge.arguments.offers import Offer
from edge_judge.judge.arguments.parameter import Parameter
from edge_judge.judge.language.lexicon import is_chinese
from edge_judge.judge.language.tokens import Token
from edge_judge.judge.tools.profile import Profile

_LONGEST_NAME = 5  # in English words; twice as many Chinese characters
_LINKING = (":", "=", "is", "是", "为")


def bind_free_text(binding: Binding, profile: Profile) -> None:
    """Text that is marked off is taken as it stands. Otherwise it is the one stretch of words that
    the tool cannot account for, and only if one parameter could want it."""
    wanted = [p for p in profile.parameters if p.kind == "text"]
    if not wanted:
        return
    for parameter in wanted:
        if span := _after_its_name(binding, parameter):
            _take(binding, parameter, span)
    left = [p for p in wanted if not binding.has(p)]
    required = [p for p in left if p.required]
    if len(required or left) != 1:
        return
    parameter = (required or left)[0]
    if span := _marked_off(binding, parameter):
        _take(binding, parameter, span)
    elif parameter.required:
        spans = _remarks(binding, profile) if parameter.prose else _names(binding, profile)
        if len(spans) == 1:
            _take(binding, parameter, spans[0])
            binding.unlabelled.add(parameter.name)
        elif spans:
            binding.unclear.add(parameter.name)


def _take(binding: Binding, parameter: Parameter, span: list[Token]) -> None:
    quoted = len(span) > 2 and "quote" in span[0].roles & span[-1].roles
    first, last = (span[1], span[-2]) if quoted else (span[0], span[-1])
    for token in span:  # inside the text, a number or an option's name is only text
        owner = binding.claimed.get(token)
        if owner and owner is not parameter:
            binding.doubts.append(f"{token.text!r} may be {owner.name} or part of {parameter.name}")
    if parameter.formatted and not quoted:
        binding.doubts.append(f"{parameter.name} has a format of its own")
    binding.take(Offer(parameter, span[0], span[-1], binding.sentence.between(first, last), 0))


def _rest_of_clause(binding: Binding, token: Token) -> list[Token]:
    """What follows a label or a colon, up to the next pause or the closing quote."""
    rest = binding.sentence.tokens[token.index + 1 :]
    while rest and rest[0].text in _LINKING:
        rest = rest[1:]
    if rest and "quote" in rest[0].roles:
        closing = next((n for n, t in enumerate(rest) if n and t.text == rest[0].text), 0)
        return rest[: closing + 1] if closing > 1 else []
    span = [t for t in rest if t.clause == rest[0].clause and "break" not in t.roles]
    while span and "courtesy" in span[-1].roles:
        span.pop()
    return span


def _after_its_name(binding: Binding, parameter: Parameter) -> list[Token]:
    tokens = binding.sentence.tokens
    for token, following in pairwise(tokens):
        named = not parameter.labels.isdisjoint(token.keys) and token not in binding.claimed
        if named and not parameter.names.isdisjoint(token.keys):
            if following.text in (":", "=") or "quote" in following.roles:
                return _rest_of_clause(binding, token)
            later = (t for t in binding.sentence.after(token) if t.text not in _LINKING)
            value = next(later, following)
            if value.is_value and value not in binding.claimed and not parameter.prose:
                return _whole_word(binding, value)
    return []


def _whole_word(binding: Binding, first: Token) -> list[Token]:
    """An id such as 12-B/7 is several tokens with no space between them."""
    span = [first]
    for token in binding.sentence.after(first):
        if token.start != span[-1].end or not token.text.isascii():
            break
        span.append(token)
    return span


def _marked_off(binding: Binding, parameter: Parameter) -> list[Token]:
    tokens = binding.sentence.tokens
    for token, following in pairwise(tokens):
        opens = "label" in token.roles or (token.text == ":" and parameter.prose)
        if "quote" in following.roles or (opens and token not in binding.claimed):
            span = _rest_of_clause(binding, token)
            if any(t.is_content and t not in binding.claimed for t in span):
                if "label" in token.roles:
                    binding.claimed[token] = parameter
                return span
    return []


def _is_foreign(token: Token, binding: Binding, profile: Profile) -> bool:
    if token in binding.claimed or not (token.is_content or token.is_value):
        return False
    if token.is_value:
        return token in binding.stray_values
    asking = token in binding.sentence.verbs and (
        profile.is_own_verb(token) or "read" in token.actions
    )
    return not asking and not token.roles - {"trouble"} and profile.own_terms.isdisjoint(token.keys)


def _names(binding: Binding, profile: Profile) -> list[list[Token]]:
    """Runs of words that neither the tool nor grammar explains."""
    spans = []
    for clause in binding.sentence.clauses:
        foreign = [_is_foreign(token, binding, profile) for token in clause]
        for place, token in enumerate(clause[1:-1], 1):
            inner = token.text in "-/" or _may_be_in_a_noun(token, binding)
            foreign[place] |= inner and foreign[place - 1] and foreign[place + 1]
        for is_name, run in groupby(zip(foreign, clause, strict=True), key=lambda pair: pair[0]):
            span = [token for _, token in run]
            size = sum(len(t.text) / 2 if is_chinese(t.text) else 1 for t in span)
            # A lone Chinese character is a leftover of some other word.
            if is_name and 1 <= size <= _LONGEST_NAME:
                spans.append(span)
                _doubt_edges(binding, profile, span)
    return spans


def _may_be_in_a_noun(token: Token, binding: Binding) -> bool:
    """Most one-character grammar words also occur inside Chinese nouns."""
    single = len(token.text) == 1 and is_chinese(token.text)
    return single and token.text not in "的和与及里在还有是把给" and token not in binding.claimed


def _doubt_edges(binding: Binding, profile: Profile, span: list[Token]) -> None:
    """Where a name runs straight into other words, its ends are a guess."""
    sentence = binding.sentence
    before, after = list(sentence.before(span[0]))[:2], list(sentence.after(span[-1]))[:1]
    if is_chinese(span[-1].text):
        unsure = [t for t in span[-1:] if t.actions]
        unsure += [t for t in before if _is_foreign(t, binding, profile)]
        unsure += [t for t in before[:1] + after if t.is_content and len(t.text) == 1]
    else:
        unsure = [t for t in before[:1] if t.is_content and t not in sentence.verbs]
        unsure += [t for t in after if t.is_content and profile.lead_terms.isdisjoint(t.keys)]
    if before and "pointing" in before[0].roles:
        binding.doubts.append(f"{before[0].text!r} points at a thing, and does not name it")
    if sentence.text[span[-1].end :].startswith(tuple("#+*%@&=~^")):
        binding.doubts.append(f"the sign after {span[-1].text!r} may be part of a name")
    for token in unsure:
        if token not in binding.claimed and not token.roles:
            binding.doubts.append(f"{token.text!r} may be part of a name")


def _remarks(binding: Binding, profile: Profile) -> list[list[Token]]:
    """Clauses that say something of their own, less the machine that they open with."""
    spans = []
    for clause in binding.sentence.clauses:
        verbs = [t for t in clause if t in binding.sentence.verbs and profile.is_own_verb(t)]
        if verbs:  # "log a fault for the leaking seal" is harder to mark off than to ask about
            continue
        span = list(clause)
        opening = next((n for n, t in enumerate(span) if _is_foreign(t, binding, profile)), None)
        if opening is None:
            continue
        if any(token in binding.claimed for token in span[:opening]):
            while opening and span[opening - 1].roles & {"negation", "trouble"}:
                opening -= 1
            span = span[opening:]
        while "courtesy" in span[-1].roles:
            span.pop()
        spans.append(span)
    return spans
