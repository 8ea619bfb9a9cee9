"""Units as people write them, and exact conversion between them."""

import re
from fractions import Fraction
from typing import NamedTuple

from edge_judge.judge.language.lexicon import alternatives, entries, read_table


class Unit(NamedTuple):
    dimension: str
    size: Fraction = Fraction(1)

    def per(self, period: "Unit") -> "Unit":
        if self.dimension == "rotation":  # its spellings already mean "per minute"
            return Unit("rotation", 60 / period.size)
        return Unit(f"{self.dimension}/time", self.size / period.size)


UNITS = {
    spelling: Unit(dimension, Fraction(size))
    for dimension, sizes in read_table("units.toml").items()
    for size, listed in sizes.items()
    for spelling in entries(listed)
}
PERIOD = alternatives(name for name, unit in UNITS.items() if unit.dimension == "time")
_DEGREES = {"celsius", "fahrenheit"}
# Some units also begin other words, as in 升到 and 只看.
_UNIT = re.compile(
    r"(?![升转][到至高温移运]|只[看要查列显])"
    rf"({alternatives(UNITS)})(?:(?: ?/ ?| per | an? |每)({PERIOD}))?"
)


def unit_at(text: str, position: int) -> tuple[Unit, int] | None:
    """The unit that starts here, and where it ends."""
    if not (match := _UNIT.match(text, position)):
        return None
    unit = UNITS[match[1]]
    return unit.per(UNITS[match[2]]) if match[2] else unit, match.end()


def convert(value: Fraction, given: Unit, wanted: Unit) -> Fraction | None:
    """None if the units measure different things, or the result would have to be rounded."""
    dimensions = given.dimension, wanted.dimension
    if given.dimension == wanted.dimension:
        value = value * given.size / wanted.size
    elif dimensions == ("fahrenheit", "celsius"):
        value = (value - 32) * 5 / 9
    elif dimensions == ("celsius", "fahrenheit"):
        value = value * 9 / 5 + 32
    elif "degree" not in dimensions or not _DEGREES & {*dimensions}:
        return None
    return value if given == wanted or (value * 10**6).denominator == 1 else None
