"""Tell a direct command from a mention of one. Doubt means no."""

import re

from edge_judge.judge.tools import Tool

_LONGEST_COMMAND = 300
_POLITE = re.compile(r"^(?:(?:please|kindly|now|ok|okay|(?:can|could|would|will) you)[ ,]+)*", re.I)
_POLITE_CHINESE = re.compile(r"^(?:请你?|麻烦你?|帮我|帮忙|立即|马上|现在)*")
_HEDGED = re.compile(
    r"n't|\b(?:not|never|no|if|when|once|unless|until|after|before|later|tomorrow|at|said|says)\b"
    r"|[\"“”「」不别没勿莫未吗呢么否若了过说?？]|如果|要是|之后|以后|明天|点钟",
    re.I,
)


def is_direct_command(query: str, tool: Tool) -> bool:
    """It must open with the tool's own verb, and nothing in it may hedge that."""
    words = _POLITE_CHINESE.sub("", _POLITE.sub("", query.strip()))
    if words != query.strip():
        words = words.rstrip("?？")
    if len(query) > _LONGEST_COMMAND or _HEDGED.search(words):
        return False
    own = " ".join([tool.name.replace("_", " "), tool.description, *tool.examples]).casefold()
    verb = re.match(r"[a-z]+|[\u4e00-\u9fff]{2}", words.casefold())
    return bool(verb and re.search(rf"(?<![a-z]){verb[0]}(?![a-z])", own))
