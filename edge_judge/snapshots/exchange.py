"""Carry snapshots to another box. Merging gives the same result in any order, however often."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from edge_judge.errors import UsageError
from edge_judge.snapshots.shapes import FORMAT, Snapshot, Wording, key_in
from edge_judge.snapshots.store import Store


class Parcel(msgspec.Struct):
    format: int
    snapshot: Snapshot
    wordings: list[Wording]

    def __post_init__(self) -> None:
        if self.format != FORMAT:
            raise ValueError(f"it has snapshot format {self.format}; upgrade edge-judge")
        if any(len(wording.recipes) != len(self.snapshot.chain) for wording in self.wordings):
            raise ValueError("each wording needs one recipe for each link of the chain")


def parcel_of(store: Store, snapshot: Snapshot) -> Parcel:
    return Parcel(FORMAT, snapshot, store.wordings(snapshot.id))


def merge(store: Store, parcel: Parcel, *, news: bool) -> bool:
    """False if it was voided here since, and so is ignored."""
    theirs = parcel.snapshot
    ours = store.snapshot(theirs.id)
    if ours and ours.life > theirs.life:
        return False
    if ours and ours.life == theirs.life:
        ours.confirmations = max(ours.confirmations, theirs.confirmations)
        ours.voided = ours.voided and theirs.voided
        ours.archived &= theirs.confirmed_at <= ours.confirmed_at
        ours.confirmed_at = max(ours.confirmed_at, theirs.confirmed_at)
        ours.used_at = max(ours.used_at, theirs.used_at)
        ours.centre, ours.example = ours.centre or theirs.centre, ours.example or theirs.example
    else:
        if ours:
            store.drop_wordings(ours.id)
            store.doubt()
        ours = theirs
    store.put(ours, news=news)
    for wording in reversed(parcel.wordings):
        _merge_wording(store, ours, wording)
    return True


def _merge_wording(store: Store, snapshot: Snapshot, theirs: Wording) -> None:
    if not (found := store.lookup(key_in(snapshot, theirs))):
        store.put_wording(snapshot, theirs)
        return
    holder, ours = found
    same = (holder.id, ours.recipes, ours.literals) == (
        snapshot.id,
        theirs.recipes,
        theirs.literals,
    )
    if (theirs.contests, theirs.confirmations * same) > (ours.contests, ours.confirmations * same):
        store.put_wording(snapshot, theirs)
        if theirs.contests == ours.contests:
            return
    elif not same and theirs.contests == ours.contests and ours.confirmations:
        # Two boxes have learned different things. Neither is trusted until one is confirmed anew.
        ours.confirmations, ours.contests = 0, ours.contests + 1
        store.put_wording(holder, ours)
    else:
        return
    store.put(store.snapshot(holder.id) or holder, news=True)
    store.doubt()


def export_lines(store: Store, snapshots: Iterable[Snapshot]) -> Iterator[bytes]:
    return (msgspec.json.encode(parcel_of(store, snapshot)) + b"\n" for snapshot in snapshots)


def read_export(path: Path) -> Iterator[Parcel]:
    decode = msgspec.json.Decoder(Parcel).decode
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                try:
                    yield from [decode(line)] if line.strip() else []
                except (msgspec.DecodeError, RecursionError) as error:
                    raise UsageError(f"{path}, line {number}, is no snapshot: {error}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Export it again.") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
