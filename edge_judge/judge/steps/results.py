"""Check a tool's result. It is read only to grade it: nothing in it can become a request."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from edge_judge.protocol import ResultCheck, Step

_MOST_FIELDS = 64
_MOST_DEPTH = 3
_MOST_CHARACTERS = 300
_MOST_JSON = 16 << 10
_WRAPPERS = ("result", "data", "body", "response", "content", "text", "structuredContent")
_ERROR_FIELDS = frozenset(
    {"error", "err", "exception", "iserror", "errormessage", "errorcode", "errcode", "错误"}
)
_FAILED_STATES = frozenset(
    {"error", "failed", "failure", "fail", "timeout", "denied", "失败", "错误"}
)
_FAILURE = re.compile(
    r"\b(?:error|exception|traceback|failed|failure|timed? ?out|unreachable|unavailable|refused|"
    r"denied|forbidden|unauthori[sz]ed|rejected|invalid|unable to|cannot|could ?n[o']t|can't|"
    r"no (?:response|reply|answer|acknowledg\w+)|not (?:responding|permitted|allowed|connected)|"
    r"connection (?:lost|reset|closed)|bad gateway)\b|\w+(?:error|exception):"
    r"|失败|错误|出错|异常|超时|无法|无应答|无响应|未响应|不可用|拒绝|无权|权限不足|连接中断|连不上"
)
_NO_FAILURE = re.compile(
    r"\b(?:no|0|zero|without) (?:\w+ )?(?:errors?|failures?|failed|rejected|exceptions?)\b"
    r"|(?:errors?|failed|rejected|failures?)\W{1,3}(?:\d{1,2}\b|none|null)"
    r"|\d+ (?:\w+ )?(?:failed|rejected)"
    r"|(?:无|没有|未见|未发现)(?:任何)?(?:异常|错误|失败)"
)
_OPENS_WITH_FAILURE = re.compile(
    r"\W*(?:http )?(?:[45]\d\d )?(?:error|exception|traceback|failed|unable|could not|cannot|"
    r"timed? ?out|错误|.{0,6}(?:失败|超时))"
)
_LISTS_FAULTS = re.compile(r"alarm|alert|fault|error|log|event|ticket|incident|history|inspect")
_NOTHING = re.compile(
    r"\W*(?:null|none|nil|n/a|empty|no (?:matching )?(?:data|results?|records?|rows?|match\w*)\b.*|"
    r".{0,40}not found|nothing found|"
    r".{0,20}(?:无|没有|未找到|未查到|暂无|查无).{0,4}(?:数据|结果|记录)|无|空|)\W*"
)


def check_result(step: Step) -> ResultCheck:
    if step.status != "ok":
        return "error"
    body = unwrap(step.result)
    if any(_signals_failure(key, value, step) for key, value in fields(step.result)):
        return "error"
    if isinstance(body, str) and _tells_of_failure(body, step):
        return "error"
    asked = step.args or {}
    if _is_empty(body, asked):
        return "empty"
    echoed = ((key, value) for key, value in fields(step.result) if key in asked)
    return "irrelevant" if any(_is_another(asked[key], value) for key, value in echoed) else "ok"


def unwrap(result: Any) -> Any:
    """JSON in a string, and MCP's one block of text, are the value that they hold."""
    for _ in range(_MOST_DEPTH):
        block = result[0] if isinstance(result, list) and len(result) == 1 else None
        if isinstance(block, dict) and block.get("type") == "text":
            result = block.get("text")
        if (
            isinstance(result, str)
            and len(result) < _MOST_JSON
            and result.lstrip()[:1] in ("{", "[")
        ):
            try:
                result = msgspec.json.decode(result)
            except (msgspec.DecodeError, RecursionError):
                break
        if not (
            isinstance(result, dict)
            and result.keys() <= {"content", "isError"}
            and "content" in result
        ):
            break
        result = result["content"]
    return result


def fields(result: Any, depth: int = _MOST_DEPTH) -> Iterator[tuple[str, Any]]:
    """The fields of the reply itself. Those of the records in it are data: a list of alarms is
    full of errors, and is no error."""
    if isinstance(result, dict) and "isError" in result:
        yield "isError", result["isError"]
    if depth and isinstance(body := unwrap(result), dict):
        for key, value in islice(body.items(), _MOST_FIELDS):
            yield str(key), value
            if key in _WRAPPERS:
                yield from fields(value, depth - 1)


def _signals_failure(key: str, value: Any, step: Step) -> bool:
    key = key[:32].lower().replace("_", "")
    if key in _ERROR_FIELDS:
        return bool(value) and value not in ("0", "none", "None", "ok", "无")
    if key == "errors":
        return isinstance(value, list) and bool(value) and not _lists_faults(step)
    if key in ("ok", "success", "succeeded", "成功"):
        return value is False or value == "false"
    if key in ("status", "code", "statuscode", "httpstatus", "result", "状态"):
        if isinstance(value, str):
            return value[:16].lower() in _FAILED_STATES
        return type(value) is int and key != "result" and 400 <= value < 600
    if key in ("message", "msg", "detail", "reason") and isinstance(value, str):
        return _tells_of_failure(value, step)
    return False


def _lists_faults(step: Step) -> bool:
    return bool(_LISTS_FAULTS.search(step.tool_name[:128].lower()))


def _tells_of_failure(text: str, step: Step) -> bool:
    text = text[:_MOST_CHARACTERS].lower()
    for value in islice((step.args or {}).values(), _MOST_FIELDS):
        if isinstance(value, str) and 2 < len(value) < _MOST_CHARACTERS:
            text = text.replace(value.lower(), " ")  # an echo of the request's own words
    text = _NO_FAILURE.sub(" ", text)
    if _lists_faults(step):
        return bool(_OPENS_WITH_FAILURE.match(text))
    return bool(_FAILURE.search(re.split(r"\. |。|\n", text)[0]))


def _is_empty(body: Any, asked: dict[str, Any], depth: int = _MOST_DEPTH) -> bool:
    if isinstance(body, str):
        return len(body) < _MOST_CHARACTERS and bool(_NOTHING.fullmatch(body.lower()))
    if not isinstance(body, dict) or len(body) > _MOST_FIELDS or not depth:
        return body is None or body == []
    news = [value for key, value in body.items() if key not in asked]
    # A reply that only echoes the call is an acknowledgement.
    return not body or (bool(news) and all(_is_empty(v, asked, depth - 1) for v in news))


def _is_another(asked: Any, echoed: Any) -> bool:
    """Only whole numbers and single words pick out a thing; a name may come back reworded."""
    if type(asked) is int and type(echoed) is int:
        return asked != echoed
    if isinstance(asked, str) and isinstance(echoed, str) and asked.isascii() and echoed.isascii():
        one, other = asked[:64].lower(), echoed[:64].lower()
        numbered = any(character.isdigit() for character in one)
        return " " not in one + other and one != other and (numbered or one not in other)
    return False
