"""Calendar dates and clock times."""

import datetime
import re
from typing import NamedTuple

from edge_judge.judge.language.lexicon import alternatives
from edge_judge.judge.language.numerals import number_at


class Moment(NamedTuple):
    kind: str  # "date" or "time"
    text: str | None  # ISO 8601; None where it could be read in two ways, as 01/02/2027 can


_DAYS_AHEAD = {
    **{"today": 0, "tomorrow": 1, "yesterday": -1, "day before yesterday": -2},
    **{"day after tomorrow": 2, "今天": 0, "今日": 0, "明天": 1, "明日": 1, "后天": 2},
    **{"昨天": -1, "昨日": -1, "前天": -2},
}
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    r"sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?\b"
_COUNT = r"(?:\d{1,2}|[一二两三四五六七八九十]{1,3})"
_MOMENT = re.compile(
    rf"(?P<relative>{alternatives(_DAYS_AHEAD)})"
    r"|(?P<iso>\d{4}[-/.]\d{1,2}[-/.]\d{1,2}(?!\d))"
    r"|(?P<slashed>\d{1,2}[/.]\d{1,2}[/.]\d{4}(?!\d))"
    rf"|(?P<written>(?:{_MONTH} {_DAY}|{_DAY} (?:of )?{_MONTH})(?:,? \d{{4}}\b)?)"
    rf"|(?:(?P<year>\d{{4}})年)?(?P<month>{_COUNT})月(?P<day>{_COUNT})[日号]"
    r"|(?P<clock>\d{1,2}(?::\d\d)? ?[ap]\.?m\b|\d{1,2}:\d\d(?![\d:]))"
    r"|(?P<vague>(?:mon|tues|wednes|thurs|fri|satur|sun)day\b|(?:周|星期|礼拜)[一二三四五六日天]"
    rf"|(?!一点){_COUNT}点(?![零一二三四五六七八九]))"
)


def moment_at(text: str, position: int) -> tuple[Moment, int] | None:
    if not (match := _MOMENT.match(text, position)):
        return None
    kind = "time" if match["clock"] or match[0].endswith("点") else "date"
    try:
        return Moment(kind, _read(match)), match.end()
    except (ValueError, OverflowError):
        return Moment(kind, None), match.end()


def _read(match: re.Match[str]) -> str | None:
    today = datetime.date.today()
    if match["vague"]:
        return None
    if match["relative"]:
        return str(today + datetime.timedelta(_DAYS_AHEAD[match[0]]))
    if match["month"]:
        month, day = (_count(match[part]) for part in ("month", "day"))
        return str(datetime.date(int(match["year"] or today.year), month, day))
    if match["iso"]:
        return str(datetime.date(*map(int, re.findall(r"\d+", match[0]))))
    from dateutil import parser  # slow to import

    either_way = {parser.parse(match[0], dayfirst=first) for first in (False, True)}
    if len(either_way) > 1:
        return None
    return either_way.pop().strftime("%H:%M" if match["clock"] else "%Y-%m-%d")


def _count(text: str) -> int:
    found = number_at(text, 0)
    return int(found[0].value or 0) if found else 0
