import tempfile
from pathlib import Path

import pytest

from support.harness import serving
from support.teaching import Agent


@pytest.fixture(scope="package")
def bare_client():
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder)) as (_, client):
        yield client


@pytest.fixture
def agent(bare_client):
    return Agent(bare_client)
