"""Read labelled rows from JSON Lines, a JSON list or a spreadsheet's export."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec

from edge_judge.errors import UsageError
from edge_judge.protocol import Decision, ResultCheck
from edge_judge.questions import Question
from edge_judge.system.files import read_text

_SEPARATORS = ",;\t|"
_COLUMNS = ("text", "label", "id", "tag", "lang")
_TITLE_ROWS = 20
_NEXT_VALUE = re.compile(r"[\s,\ufeff]*(?=[^\s,\ufeff])")


class _Labelled(msgspec.Struct, kw_only=True):
    id: str | int | None = None
    tag: str | None = None
    lang: str | None = None
    synthetic: bool = False  # made up to be learned from, and so never scored
    place: str = ""  # where in its file; set by the reader


class IntentRow(_Labelled):
    text: str
    label: str | int | None = None


class Expectation(msgspec.Struct):
    decision: Decision | Annotated[list[Decision], msgspec.Meta(min_length=1)]
    tool_name: str | None = None
    args: dict[str, list[Any]] | None = None  # None: not checked
    result_check: ResultCheck | None = None

    @property
    def decisions(self) -> list[Decision]:
        return self.decision if isinstance(self.decision, list) else [self.decision]


class DecisionRow(_Labelled):
    query: str
    tools: list[dict[str, Any]] | None = None
    context: list[Any] | None = None
    steps: list[dict[str, Any]] | None = None
    state: dict[str, Any] | None = None
    tenant: str | None = None
    expect: Expectation | None = None


class TypedRow(_Labelled):
    state: Any
    questions: dict[str, Question]
    expected: dict[str, Any] | None = None


Row = IntentRow | DecisionRow | TypedRow
_KINDS: dict[str, type[Row]] = {"questions": TypedRow, "query": DecisionRow, "text": IntentRow}


def read_rows(path: Path) -> list[Row]:
    text = read_text(path)
    is_json = path.suffix.lower() in (".jsonl", ".json") or text.lstrip().startswith(("{", "[{"))
    rows = []
    for place, fields in _json_records(path, text) if is_json else _table_records(path, text):
        keys = fields if isinstance(fields, dict) else ()
        if not (kind := next((kind for key, kind in _KINDS.items() if key in keys), None)):
            raise UsageError(f"{path}, {place}: a row needs `text`, `query` or `questions`.")
        try:
            rows.append(msgspec.convert(fields | {"place": place}, kind))
        except msgspec.ValidationError as error:
            raise UsageError(f"{path}, {place}: {error}") from None
    if not rows:
        raise UsageError(f"{path} has no rows.")
    return rows


def _json_records(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    """Values one after another, however they are spread over lines; a list gives its items."""
    decoder, position, line = json.JSONDecoder(), 0, 1
    while gap := _NEXT_VALUE.match(text, position):
        line += gap[0].count("\n")
        try:
            value, position = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            raise UsageError(f"{path}, line {error.lineno}: not JSON ({error.msg}).") from None
        except RecursionError:
            raise UsageError(f"{path}, line {line}: nested too deeply.") from None
        if isinstance(value, list):
            yield from ((f"item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield f"line {line}", value
        line += text.count("\n", gap.end(), position)


def _table_records(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    for separator in _SEPARATORS:
        reader = csv.reader(
            io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True
        )
        try:
            for _, cells in zip(range(_TITLE_ROWS), reader, strict=False):
                header = [cell.strip().casefold() for cell in cells]
                if "text" in header:
                    break
            else:
                continue
        except csv.Error:
            continue
        if header.count("text") > 1 or header.count("label") > 1:
            raise UsageError(f"{path}, line {reader.line_num}: a column is named twice.")
        try:
            for cells in reader:
                cells = [cell.strip() for cell in cells]
                if any(cells[len(header) :]):
                    raise csv.Error(f"more cells than columns; quote text that holds {separator!r}")
                row = dict(zip(header, cells, strict=False))
                is_header = [cell.casefold() for cell in cells] == header
                if row.get("text", "").strip("`") and not is_header:
                    fields = {name: row.get(name) or None for name in _COLUMNS if name in header}
                    yield f"line {reader.line_num}", fields
        except csv.Error as error:
            raise UsageError(f"{path}, line {reader.line_num}: {error}.") from None
        return
    raise UsageError(f"{path} is neither JSON Lines nor a table with columns `text` and `label`.")
