"""Short passes share one run of the CPU graph, which then reads its weights once for all of them.

A pass attends only to itself and is never padded, so its neighbours do not change its result.
"""

import math
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from edge_judge.bundle.manifest import Pass
from edge_judge.models.tables import Array, Tables

# Both are part of the bundle format: its graph is written for them.
LONGEST_PACKED, PACK_TOKENS = 128, 256


def packs(sizes: Sequence[int], lanes: int) -> list[list[int]]:
    """The places of the passes that run together, shared evenly among lanes. Least work first."""
    if len(sizes) == 1:
        return [[0]]
    left = sum(size for size in sizes if size <= LONGEST_PACKED)
    wanted = lanes * math.ceil(left / (lanes * PACK_TOKENS))
    made: list[list[int]] = []
    held = share = 0.0
    for place in sorted(range(len(sizes)), key=sizes.__getitem__):
        size = sizes[place]
        if not made or size > LONGEST_PACKED or held + size > min(share + size / 2, PACK_TOKENS):
            held, share = 0, left / max(1, wanted - len(made))
            made.append([])
        made[-1].append(place)
        held, left = held + size, left - size
    return sorted(made, key=lambda pack: sum(sizes[place] for place in pack))


def pack_inputs(pack: Sequence[Pass], tables: Tables) -> dict[str, Array]:
    """A row of `batches` is neighbours of one shape: how many, their tokens and their markers."""
    batches, tokens, markers = [], 0, 0
    for (size, marked), alike in groupby(pack, lambda given: (len(given.ids), len(given.markers))):
        count = len(list(alike))
        batches.append((count, tokens, tokens + count * size, markers, markers + count * marked))
        tokens, markers = tokens + count * size, markers + count * marked
    sizes = [len(given.ids) for given in pack]
    inputs = {
        "embeddings": np.concatenate([tables.embed(given) for given in pack])[None],
        "positions": np.concatenate([np.arange(size) for size in sizes])[None],
        "packed": np.array(len(pack) > 1),
        "batches": np.array(batches),
    }
    if markers:
        starts = np.cumsum(sizes) - sizes
        inputs["markers"] = np.concatenate(
            [start + given.markers for start, given in zip(starts, pack, strict=True)]
        )
        inputs["question_types"] = np.repeat(list(map(tables.question_type, pack)), sizes, axis=0)
    return inputs


def unpack(pack: Sequence[Pass], rows: Array) -> list[Array]:
    return np.split(rows, np.cumsum([len(given.markers or given.ids) for given in pack])[:-1])
