"""The pytest plugin. It imports nothing heavy until a test asks for the fixture."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from edge_judge.errors import EdgeJudgeError

if TYPE_CHECKING:
    from edge_judge.testing.simulated import SimulatedBox


def pytest_addoption(parser: pytest.Parser) -> None:
    about = "the bundle that the edge_judge fixture serves; with none, rules and the fallback"
    parser.addoption("--edge-judge-bundle", action="append", default=[], metavar="DIR", help=about)
    parser.addini("edge_judge_bundle", about, type="paths")
    parser.addini("edge_judge_config", "the edge_judge fixture's config file", type="paths")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "edge_judge(bundle=, config=, npu_latency=): how the edge_judge fixture's daemon starts",
    )


@pytest.fixture
def edge_judge(request: pytest.FixtureRequest) -> Iterator["SimulatedBox"]:
    """A daemon of this test's own, with nothing learned, and a client for it."""
    from edge_judge.testing.simulated import simulated_box

    settings = request.config
    named = [
        settings.invocation_params.dir / name for name in settings.getoption("edge_judge_bundle")
    ]
    options: dict[str, Any] = {
        "bundle": named or settings.getini("edge_judge_bundle"),
        "config": next(iter(settings.getini("edge_judge_config")), None),
    }
    for marker in reversed(list(request.node.iter_markers("edge_judge"))):
        options |= marker.kwargs
    given = options.pop("bundle") or []
    bundles = [
        settings.rootpath / own for own in ([given] if isinstance(given, str | Path) else given)
    ]
    if isinstance(config := options["config"], str | Path):
        options["config"] = settings.rootpath / config
    with contextlib.ExitStack() as stack:
        try:
            box = stack.enter_context(simulated_box(bundles, **options))
        except EdgeJudgeError as error:
            raise pytest.fail.Exception(f"edge-judge: {error}", pytrace=False) from None
        yield box
