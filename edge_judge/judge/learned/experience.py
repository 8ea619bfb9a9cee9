"""Let the heads that a site has trained have their say on a judgement."""

from collections.abc import Callable, Mapping

from edge_judge.bundle.manifest import ACTION_TASK, INTENT_TASK
from edge_judge.judge.intent import intent_of
from edge_judge.judge.language.sentence import Sentence
from edge_judge.judge.learned.situation import situation
from edge_judge.judge.plan import LIKELY
from edge_judge.judge.proposal import Proposal
from edge_judge.judge.tools.catalogue import Catalogue
from edge_judge.models.base import softmax
from edge_judge.models.learned import Features, LearnedHead, hashed, text_features
from edge_judge.models.tables import Array
from edge_judge.protocol import Candidate, Decision, JudgeRequest

CALL = "call:"  # an action is this and a tool's name, or a decision that needs no tool
_PLAIN: tuple[Decision, ...] = ("no_tool", "finish", "escalate")


def site_intent(head: LearnedHead, query: Sentence, vector: Array) -> str | None:
    label, _, sure = head.choose(vector, text_features(query.text))
    return label if sure and query.tokens else None


def action_features(
    heads: Mapping[str, LearnedHead],
    request: JudgeRequest,
    query: Sentence,
    catalogue: Catalogue,
    vector: Array,
) -> Features:
    words, intents = text_features(query.text), {}
    if query.tokens and (head := heads.get(INTENT_TASK)):
        shares = softmax(head.logits(vector, words)).tolist()
        intents = dict(zip(map(str, head.task.labels), shares, strict=True))
    elif query.tokens:
        intents = {intent_of(query, None): 1.0}
    return words | hashed(situation(request, query, catalogue.tools, intents))


def with_experience(
    usual: Proposal,
    heads: Mapping[str, LearnedHead],
    request: JudgeRequest,
    query: Sentence,
    catalogue: Catalogue,
    vector: Array,
    propose_tool: Callable[[str], Proposal],
) -> Proposal:
    """The head chooses the action. Arguments and restraint stay the judge's own."""
    head = heads[ACTION_TASK]
    action, share, sure = head.choose(
        vector, action_features(heads, request, query, catalogue, vector)
    )
    tool = (action or "").removeprefix(CALL)
    if not (action and sure) or (action not in _PLAIN and tool not in catalogue.tools):
        return usual
    # It knows nothing of a tool that it never saw, or of how many parts a query has.
    unseen = usual.tool_name and CALL + usual.tool_name not in head.task.labels
    plain_step = request.steps and query.tokens and usual.decision in ("call_tool", "finish")
    if (unseen and usual.fits >= LIKELY) or (plain_step and action != "escalate"):
        return usual
    why = f"The site's own decisions point to {tool} ({share:.2f})."
    if action in _PLAIN:
        if action == "finish" and usual.result_check not in (None, "ok"):
            return usual
        proposal = Proposal(decision=action, source="model", thought=why)
        proposal.candidates = usual.candidates
        if action == "escalate":
            proposal.tool_name, proposal.args = usual.tool_name, usual.args
    else:
        proposal = usual if usual.tool_name == tool else propose_tool(tool)
        _, but, objection = proposal.thought.partition(" But ")
        proposal.thought = why + but + objection
        others = [c for c in usual.candidates if c.name != tool]
        scale = min(1.0, (1 - share) / max(sum(c.probability for c in others), 1e-9))
        rest = [Candidate(c.name, round(c.probability * scale, 4)) for c in others]
        proposal.candidates = [Candidate(tool, round(share, 4)), *rest]
    # Whether a guessed text is right, the head cannot know.
    guessed = proposal.calibration and proposal.calibration[1].get("guessed_text")
    proposal.confidence = min(share, proposal.confidence) if guessed else share
    proposal.result_check, proposal.doubtful = usual.result_check, False
    return proposal
