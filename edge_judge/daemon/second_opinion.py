"""The remote judge, if the config names one. Its libraries are loaded only then."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from edge_judge.daemon.case import Case
from edge_judge.judge.proposal import Proposal
from edge_judge.protocol import Verdict
from edge_judge.remote.settings import RemoteSettings

if TYPE_CHECKING:
    from edge_judge.remote.judge import RemoteJudge

_SAFETY_S = 0.002  # for the gate, after the wait


def _open(settings: RemoteSettings | None) -> "RemoteJudge | None":
    if settings is None:
        return None
    from edge_judge.remote.judge import RemoteJudge

    return RemoteJudge(settings)


class SecondOpinion:
    def __init__(self, settings: RemoteSettings | None) -> None:
        self._judge = _open(settings)

    async def adopt(self, settings: RemoteSettings | None) -> None:
        """Always afresh, since the key may have changed too."""
        old, self._judge = self._judge, await asyncio.to_thread(_open, settings)
        if old:
            await old.close()

    async def consult(
        self,
        case: Case,
        proposal: Proposal,
        local: Verdict,
        on_late: Callable[[Case, Verdict], None],
    ) -> Proposal | None:
        if not (self._judge and self._judge.is_wanted(proposal, local, case.catalogue)):
            return None
        return await self._judge.consult(
            case.request,
            case.catalogue,
            local,
            case.deadline - _SAFETY_S,
            lambda late: on_late(case, case.decide(late)),
        )

    def status(self) -> dict[str, Any] | None:
        return self._judge.status() if self._judge else None

    async def close(self) -> None:
        if self._judge:
            await self._judge.close()
