"""Numbers in digits, English words or Chinese characters, with their units."""

import re
from fractions import Fraction
from typing import NamedTuple

import text_to_num

from edge_judge.judge.language.units import PERIOD, UNITS, Unit, unit_at


class Number(NamedTuple):
    value: Fraction | None  # None where it could be read in two ways, as "one eighty" and 三四 can
    unit: Unit | None = None
    ordinal: bool = False  # it names a thing, as 3号 and "third" do
    incidental: bool = False  # it may be no more than an article, as 一个 is


_SMALL = (
    "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|thirteen|fourteen|fifteen|"
    "sixteen|seventeen|eighteen|nineteen|twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
)
_WORD = rf"(?:{_SMALL}|hundred|thousand|million)\b"
_DIGIT = "零〇一二两三四五六七八九幺"
_NUMBER = re.compile(
    rf"(?:每(?P<period>{PERIOD}) ?)?(?P<percent>百分之)?(?P<nth>第)?"
    r"(?P<minus>(?<![a-z0-9%])[-−]|minus |negative |负|零下)?(?:\+|(?<![a-z0-9])正)?(?:"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3}){1,5}(?!\d)|\d{1,30})(?:\.\d{1,30})?|(?<![a-z0-9])\.\d{1,30})"
    r"(?P<scale>万|千(?![克米瓦帕牛伏赫]))?"
    rf"|(?P<words>(?:a (?=hundred|thousand))?{_WORD}"
    rf"(?:(?:[ -]| point |(?:(?<=hundred)|(?<=thousand)) and ){_WORD}){{0,12}})"
    r"|(?P<ordinal>(?:first|second|third|fourth|fifth|sixth|seventh|eighth|ninth|tenth)\b)"
    rf"|(?P<chinese>[{_DIGIT}十](?:(?!一下|千[克米瓦帕牛伏赫])[{_DIGIT}十百千万]){{0,20}}"
    rf"(?:点[{_DIGIT}]{{1,8}}(?![十刻]))?)"
    rf"|(?P<half>half an?(?= (?:{PERIOD}))|半(?={PERIOD}))"
    r"|(?P<article>(?:an?|(?<=the )last|past)(?= (?:hour|minute|day|week)\b))"
    r")(?P<and_half> and a half|个半(?=小时|钟头))?(?P<suffix>(?:st|nd|rd|th)\b| ?号|#)?"
)


def number_at(text: str, position: int) -> tuple[Number, int] | None:
    """The number that starts here in lower-case text, and where it ends."""
    if not (match := _NUMBER.match(text, position)):
        return None
    value, end = _value(match), match.end()
    ordinal = bool(match["nth"] or match["suffix"] or match["ordinal"])
    unit = UNITS["%"] if match["percent"] else None
    if not ordinal and (found := unit_at(text, end + (text[end : end + 1] in (" ", "-")))):
        unit, end = found
    if match["period"]:
        unit = (unit or UNITS["个"]).per(UNITS[match["period"]])
    if value is not None:
        if match["and_half"]:
            value += Fraction(1, 2)
        elif unit and unit.dimension == "time" and text[end : end + 1] == "半":
            value, end = value + Fraction(1, 2), end + 1
        value *= {"万": 10_000, "千": 1000}.get(match["scale"], 1) * (-1 if match["minus"] else 1)
    incidental = match[0] in ("一", "one") and (not unit or unit.dimension == "count")
    return Number(value, unit, ordinal, incidental), end


def _value(match: re.Match[str]) -> Fraction | None:
    if match["half"] or match["article"]:
        return Fraction(1, 2 if match["half"] else 1)
    try:
        if match["digits"]:
            return Fraction(match["digits"].replace(",", ""))
        if chinese := match["chinese"]:
            if re.match("[一二两三四五六七八九]{2}(?:$|[十百千万])", chinese):
                return None
            import cn2an  # slow to import, and many plants never need it

            return Fraction(str(cn2an.cn2an(chinese, "normal")))
        words = match["words"] or match["ordinal"]
        digits = text_to_num.alpha2digit(re.sub("^a ", "one ", words), "en", 0)
        return Fraction(digits.rstrip("stndrh"))
    except (ValueError, KeyError, IndexError):
        return None
