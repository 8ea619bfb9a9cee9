"""One judgement on its way through the stages."""

from dataclasses import dataclass

from edge_judge.judge import gate
from edge_judge.judge.proposal import Proposal
from edge_judge.judge.tools.catalogue import Catalogue, read_catalogue
from edge_judge.protocol import NIL, JudgeRequest, Verdict
from edge_judge.settings import Settings


@dataclass(slots=True)
class Case:
    request: JudgeRequest
    frame: bytes
    client: bytes
    deadline: float
    trace_id: str
    settings: Settings  # those in force when it came, whatever a reload does meanwhile
    catalogue: Catalogue = read_catalogue(bytes(NIL))  # noqa: RUF009
    state: str | None = None  # its signature, if snapshots may match or learn this request
    vector: bytes = b""  # the encoder's, for the query
    hit: str | None = None  # the snapshot that decided

    @property
    def default_tools(self) -> bytes | None:
        return self.settings.tools if self.request.tools == NIL else None

    def decide(self, proposal: Proposal) -> Verdict:
        return gate.decide(proposal, self.request, self.catalogue, self.settings.config.thresholds)
