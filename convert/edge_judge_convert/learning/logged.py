"""Decision rows from a decision log."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from edge_judge.decision_log.outcome import deed_of
from edge_judge.decision_log.reader import LogReader
from edge_judge.errors import UsageError
from edge_judge.rows import DecisionRow, Expectation


def rows_of_log(path: Path) -> list[DecisionRow]:
    if not (rows := list(_confirmed(LogReader(path)))):
        raise UsageError(
            f"{path} has nothing to learn from. Only judgements whose feedback reports a success "
            "count, and only while `log.text` is on."
        )
    return rows


def _confirmed(log: LogReader) -> Iterator[DecisionRow]:
    """What an agent did after a fallback may be only the fallback's doing, and what a rule or a
    critical tool's approval decided must not outlive it."""
    for entry in log.entries():
        judged, feedback = entry.judged, entry.feedback
        if not (feedback and feedback.success) or judged.redacted:
            continue
        if judged.verdict.source in ("fallback", "rule") or not (deed := deed_of(judged, feedback)):
            continue
        request, call = judged.request, deed.call
        args = {name: [value] for name, value in (call.args or {}).items()} if call else None
        yield DecisionRow(
            query=request.query,
            tools=entry.tools,
            context=msgspec.to_builtins(
                request.context, builtin_types=(bytes, msgspec.msgpack.Ext)
            ),
            steps=[msgspec.structs.asdict(step) for step in request.steps or ()],
            state=request.state,
            expect=Expectation(deed.decision, call.tool_name if call else None, args),
            place=f"trace {judged.verdict.trace_id}",
        )
