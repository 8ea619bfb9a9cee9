"""Share the memory budget between bundles, and refuse those that cannot fit."""

from collections.abc import Sequence

from edge_judge.bundle import TOKENIZER, Bundle
from edge_judge.bundle.allocation import Allocation, memory_mb
from edge_judge.errors import BundleError
from edge_judge.workers.messages import BackendName

FRONT_MB = 90  # with the judgements that wait for feedback
# An interpreter with numpy and the tokenizer's library, and onnxruntime on top of that.
_WORKER_MB, _ONNXRUNTIME_MB = 55, 30
# A loaded tokenizer against its file: the least, and room for the most (a Unigram model).
_TOKENIZER_GROWTH = 6, 32
_CACHES_MB = 100


def _least_device_mb(bundle: Bundle) -> float:
    manifest = bundle.manifest
    if not manifest.graphs:
        raise BundleError(
            f"bundle {bundle.folder} was made for the simulator and has no NPU graphs. "
            "Convert it with `--target rk3588`, or run it on the CPU: `--backend sim`, which is "
            '`backend = "sim"` in a config.'
        )
    shortest = min(manifest.graphs, key=lambda graph: graph.memory_mb)
    return memory_mb(Allocation((shortest.length,)), {shortest.length: shortest})


def _host_mb(bundle: Bundle, backend: BackendName, growth: int) -> float:
    tokenizer = bundle.manifest.files[TOKENIZER].size * growth / 2**20
    weights = _ONNXRUNTIME_MB + bundle.manifest.simulator_mb if backend == "sim" else 0
    return _WORKER_MB + tokenizer + weights


def least_mb(bundle: Bundle, backend: BackendName) -> float:
    device = _least_device_mb(bundle) if backend == "npu" else 0
    return _host_mb(bundle, backend, _TOKENIZER_GROWTH[0]) + device


def over_budget(needs: str, total_mb: float, budget_mb: int) -> BundleError:
    return BundleError(
        f"serving needs at least {total_mb:,.0f} MB ({needs}), but the memory budget is "
        f"{budget_mb:,} MB. Raise --memory-mb, or use a smaller bundle."
    )


def device_budgets(bundles: Sequence[Bundle], backend: BackendName, budget_mb: int) -> list[float]:
    """How much memory each bundle's NPU graphs may take."""
    needs = [least_mb(bundle, backend) for bundle in bundles]
    if bundles and (total := FRONT_MB + sum(needs)) > budget_mb:
        parts = [f"{b.folder} {need:,.0f} MB" for b, need in zip(bundles, needs, strict=True)]
        raise over_budget(", ".join([*parts, f"the daemon {FRONT_MB} MB"]), total, budget_mb)
    if backend == "sim":
        return [0.0] * len(bundles)
    least = [_least_device_mb(bundle) for bundle in bundles]
    host = sum(_host_mb(b, backend, _TOKENIZER_GROWTH[1]) + _CACHES_MB for b in bundles)
    spare = max(0.0, budget_mb - FRONT_MB - host - sum(least))
    return [own + spare * own / sum(least) for own in least]


def full_mb(bundle: Bundle, backend: BackendName, device_budget_mb: float) -> float:
    """The most that a worker for this bundle takes once it has started."""
    device = device_budget_mb if backend == "npu" else 0
    return _host_mb(bundle, backend, _TOKENIZER_GROWTH[1]) + device
