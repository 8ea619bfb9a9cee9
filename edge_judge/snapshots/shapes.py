"""What a snapshot is. These types are also the stored, exported and shared format."""

from functools import lru_cache
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from edge_judge.digests import digest
from edge_judge.judge.policy.settings import Probability

FORMAT = 1
CONFIRMATIONS = 3
FAILURES = 3
DAY_S = 86_400
MOST_LINKS = 16
REDIS_PASSWORD = "EDGE_JUDGE_REDIS_PASSWORD"
# As if this many successes had gone before, so that three real ones earn a confidence of 0.96.
_PRIOR_SUCCESSES = 20

Days = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=0, le=1 << 53)]


class SnapshotSettings(Struct, forbid_unknown_fields=True):
    enabled: bool = True
    version: str | int = ""
    max_age_days: Days = 90
    archive_after_days: Days = 30
    recheck: Probability = 0.02
    state_keys: list[str] | None = None  # None: all
    shared_tenant: str | None = None
    max_mb: Annotated[int, Meta(ge=1)] = 2048
    redis: str | None = None
    fleet: Annotated[str, Meta(pattern=r"\A[\w.-]+\Z")] = "default"

    def __post_init__(self) -> None:
        parts = urlsplit(self.redis or "redis://")
        if parts.scheme not in ("redis", "rediss", "unix") or parts.port == 0:
            raise ValueError("`redis` must start with redis://, rediss:// or unix://")
        if parts.password or "password" in parts.query:
            raise ValueError(f"`redis` must hold no password; put it in {REDIS_PASSWORD}")


class Edition(Struct, frozen=True):
    """What a snapshot was learned under. A change in either voids it."""

    model: str
    version: str


class Link(Struct, frozen=True):
    tool: str
    schema: str  # a digest of the tool's parameters and risk


class Snapshot(Struct, kw_only=True, omit_defaults=True):
    """One decision, whatever words ask for it and whatever values they carry."""

    tenant: str
    intent: str | None
    state: str  # signature
    context: str  # a summary of the turns that the request leans on, or "" if it stands alone
    chain: Annotated[list[Link], Meta(max_length=MOST_LINKS)]
    ending: Literal["open", "finish", "no_tool"]  # what is known to follow the chain
    position: Count = 0  # how many of its steps were made before it was asked for
    offer: str = ""  # "no tool fits" holds only for the tools that were on offer
    edition: Edition
    example: str = ""
    centre: bytes = b""  # of its wordings' vectors
    confirmations: Count = 0
    failures: Count = 0  # in a row
    mistakes: Count = 0  # in all
    hits: Count = 0
    confirmed_at: float = 0
    used_at: float = 0
    archived: bool = False
    life: Count = 0  # how often it was voided; between boxes, the later life wins
    voided: str | None = None

    @property
    def id(self) -> str:
        parts = self.intent, self.context, self.chain, self.ending, self.position, self.offer
        return digest(self.scope, *parts)

    @property
    def scope(self) -> str:
        return scope_of(self.tenant, self.state, self.edition)

    @property
    def tools(self) -> tuple[str, ...]:
        return tuple(link.tool for link in self.chain)

    @property
    def confidence(self) -> float:
        successes = self.confirmations + _PRIOR_SUCCESSES
        return successes / (successes + self.mistakes + 1)

    def standing(self, edition: Edition | None, max_age_days: float, now: float) -> str:
        """ "active", or why it is not."""
        if self.voided:
            return f"void: {self.voided}"
        if edition and edition != self.edition:
            return f"void: {'model' if edition.model != self.edition.model else 'version'} changed"
        if now - self.confirmed_at > max_age_days * DAY_S:
            return "void: too old"
        if self.archived:
            return "archived"
        return "active" if self.confirmations >= CONFIRMATIONS else "learning"


class Origin(Struct, frozen=True, array_like=True):
    """Where an argument's value is found, afresh, for each request."""

    kind: Literal["query", "number", "text", "capitals", "date", "fact", "result", "fixed"]
    detail: Any = None  # the place among the query's values; a field's name; the value itself


Recipe = dict[str, Origin]


class Wording(Struct, kw_only=True, omit_defaults=True):
    """One way in which a snapshot's decision was asked for, with its values blanked out."""

    template: str
    recipes: list[Recipe]  # one for each link
    literals: list[str] = []  # values that no argument explains, and so must be the same again
    words: list[str] = []
    mood: str = ""
    vector: bytes = b""
    confirmations: Count = 1
    contests: Count = 0  # how often it was confirmed for something else than before
    overruled: str | None = None  # the tool that the model wanted when the agent knew better

    @property
    def is_particular(self) -> bool:
        """It gives values in a way of its own, which other wordings cannot be assumed to share."""
        usual = ("query", "fact", "result")
        return any(o.kind not in usual for recipe in self.recipes for o in recipe.values())


@lru_cache(1024)
def scope_of(tenant: str, state: str, edition: Edition) -> str:
    return digest(tenant, state, edition)


def wording_key(scope: str, context: str, position: int, template: str) -> str:
    return digest(scope, context, position, template)


def key_in(snapshot: Snapshot, wording: Wording) -> str:
    return wording_key(snapshot.scope, snapshot.context, snapshot.position, wording.template)
