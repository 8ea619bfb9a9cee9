"""How a snapshot's standing changes: confirmed, contradicted, failed, unused, forgotten."""

from array import array
from collections.abc import Mapping

from edge_judge.snapshots.lessons import Lesson
from edge_judge.snapshots.shapes import (
    CONFIRMATIONS,
    DAY_S,
    FAILURES,
    Snapshot,
    SnapshotSettings,
    key_in,
)
from edge_judge.snapshots.store import Store

Place = tuple[float, int]
START: Place = (-1.0, 0)
_UPKEEP_ROWS = 200


def confirm(
    store: Store, lesson: Lesson, max_age_days: float, now: float, vouched: bool
) -> Snapshot:
    """Only what the agent has `vouched` for can give the last confirmation, or overturn another."""
    fresh, wording = lesson
    earlier, known = store.lookup(key_in(fresh, wording)) or (None, None)
    if earlier and earlier.id != fresh.id and (_leads_to(fresh, earlier) or not vouched):
        return earlier
    snapshot = store.snapshot(fresh.id) or fresh
    if snapshot.confirmations and now - snapshot.confirmed_at > max_age_days * DAY_S:
        void(store, snapshot, "too old")
        earlier, known = (None, None) if earlier and earlier.id == fresh.id else (earlier, known)
    most = (1 << 53) if vouched else CONFIRMATIONS - 1
    if earlier and known:
        same = earlier.id == fresh.id and known.recipes == wording.recipes
        agreeing = same or _leads_to(earlier, fresh) or _same_but_for_schemas(earlier, fresh)
        wording.contests = known.contests + (not agreeing)
        wording.overruled = wording.overruled or known.overruled
        wording.vector = wording.vector or known.vector
        if same and known.literals == wording.literals:
            wording.confirmations = max(known.confirmations, min(known.confirmations + 1, most))
        else:
            store.put(earlier, news=False)
            store.doubt()
    if wording.vector and not (known and known.vector and earlier and earlier.id == fresh.id):
        snapshot.centre = _moved(snapshot.centre, wording.vector, snapshot.confirmations)
    # Other boxes need not hear of every repetition, only that it is still alive.
    news = wording.confirmations <= CONFIRMATIONS or now // DAY_S != snapshot.confirmed_at // DAY_S
    snapshot.confirmations = max(snapshot.confirmations, min(snapshot.confirmations + 1, most))
    if vouched or snapshot.confirmations < CONFIRMATIONS:
        snapshot.failures, snapshot.voided, snapshot.archived = 0, None, False
        snapshot.confirmed_at = snapshot.used_at = now
    snapshot.example = snapshot.example or fresh.example
    store.put(snapshot, news=news)
    store.put_wording(snapshot, wording)
    return snapshot


def contest(store: Store, key: str) -> None:
    """The agent did something else for this wording, and that could not be learned."""
    if found := store.lookup(key):
        snapshot, wording = found
        wording.confirmations, wording.contests = 0, wording.contests + 1
        store.put_wording(snapshot, wording)
        store.put(snapshot, news=True)
        store.doubt()


def fail(store: Store, id: str) -> Snapshot | None:
    if not (snapshot := store.snapshot(id)) or snapshot.voided:
        return snapshot
    snapshot.failures, snapshot.mistakes = snapshot.failures + 1, snapshot.mistakes + 1
    if snapshot.failures >= FAILURES:
        void(store, snapshot, f"{FAILURES} failures in a row")
    else:
        store.put(snapshot, news=False)
        store.doubt()
    return snapshot


def reaffirm(store: Store, snapshot: Snapshot, now: float) -> None:
    """A hit worked, though it adds no wording."""
    if not snapshot.voided:
        news = now // DAY_S != snapshot.confirmed_at // DAY_S
        snapshot.failures, snapshot.confirmed_at, snapshot.used_at = 0, now, now
        store.put(snapshot, news=news)


def void(store: Store, snapshot: Snapshot, why: str) -> None:
    """Its words go. The rest stays for a time, so that other boxes hear of it."""
    snapshot.voided = why
    snapshot.life = snapshot.life + 1
    snapshot.centre = b""
    snapshot.example = ""
    snapshot.confirmations = snapshot.failures = snapshot.mistakes = 0
    store.drop_wordings(snapshot.id)
    store.put(snapshot, news=True)
    store.doubt()


def restore(store: Store, snapshot: Snapshot, now: float) -> None:
    snapshot.archived, snapshot.used_at = False, now
    store.put(snapshot, news=False)


def note_hits(store: Store, hits: Mapping[str, int], now: float) -> None:
    for id, count in hits.items():
        if snapshot := store.snapshot(id):
            snapshot.hits, snapshot.used_at = snapshot.hits + count, now
            store.put(snapshot, news=False)


def tidy(store: Store, settings: SnapshotSettings, now: float, place: Place) -> Place | None:
    """A slice of upkeep, from the longest unused on. Returns where to go on, or None at the end."""
    crowded = store.size() > settings.max_mb << 20
    for _, snapshot in (rows := store.by_use(place, _UPKEEP_ROWS)):
        idle_days = (now - snapshot.used_at) / DAY_S
        worthless = snapshot.voided or snapshot.confirmations < CONFIRMATIONS
        if crowded or (worthless and idle_days > settings.max_age_days):
            store.delete(snapshot.id)
            crowded = crowded and store.size() > settings.max_mb << 20
        elif idle_days <= settings.archive_after_days:
            return None
        elif snapshot.archived or worthless:
            continue
        else:
            snapshot.archived = True
            store.put(snapshot, news=False)
        store.doubt()
    return rows[-1][0] if rows else None


def _leads_to(start: Snapshot, whole: Snapshot) -> bool:
    """Feedback on a first step does not contradict the chain that it begins."""
    return start.ending == "open" and whole.chain[: len(start.chain)] == start.chain


def _same_but_for_schemas(one: Snapshot, other: Snapshot) -> bool:
    return one.id != other.id and (one.tools, one.ending) == (other.tools, other.ending)


def _moved(centre: bytes, vector: bytes, weight: int) -> bytes:
    if len(centre) != len(vector):
        return vector
    weight = min(weight, 16)  # a finer step would be lost in rounding
    pairs = zip(array("b", centre), array("b", vector), strict=True)
    return array("b", [round((c * weight + v) / (weight + 1)) for c, v in pairs]).tobytes()
