"""Shadow mode: decide as usual, but tell the agent to decide for itself."""

import zlib

from edge_judge.judge.policy.settings import Shadow
from edge_judge.protocol import Verdict


def cast_shadow(verdict: Verdict, shadow: Shadow) -> None:
    if not shadow.enabled or verdict.tool_name in shadow.live_tools:
        return
    # By trace, so that the steps of one query are all live or all shadowed.
    if zlib.crc32(verdict.trace_id.encode()) < shadow.live_share * 2**32:
        return
    verdict.thought = f"Shadow mode; it would {verdict.decision}. {verdict.thought}"
    verdict.shadowed, verdict.decision, verdict.need_tool = verdict.decision, "escalate", False
