import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from support import harness, tiny_models

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def short_tmp():
    """A socket's path may have only 107 characters, which pytest's own folders can pass."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def default_bundle(tmp_path_factory):
    """The real default model. EDGE_JUDGE_TEST_BUNDLE names one that is already converted."""
    if ready := os.environ.get("EDGE_JUDGE_TEST_BUNDLE"):
        return Path(ready)
    folder = tmp_path_factory.mktemp("cache") / "edge-judge" / "default"
    command = ["convert", "default", "--target", "sim", "-o", str(folder)]
    subprocess.run([sys.executable, "-m", "edge_judge", *command], check=True)
    return folder


@pytest.fixture(scope="session")
def laya_source(tmp_path_factory):
    return tiny_models.write_laya(tmp_path_factory.mktemp("source") / "tiny-laya")


@pytest.fixture(scope="session")
def laya_bundle(laya_source, tmp_path_factory):
    return harness.convert(laya_source, tmp_path_factory.mktemp("bundles") / "laya")


@pytest.fixture(scope="session")
def encoder_source(tmp_path_factory):
    return tiny_models.write_encoder(tmp_path_factory.mktemp("source") / "tiny-encoder")


@pytest.fixture(scope="session")
def encoder_bundle(encoder_source, tmp_path_factory):
    return harness.convert(encoder_source, tmp_path_factory.mktemp("bundles") / "encoder")
