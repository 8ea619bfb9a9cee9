"""The judge's parts, without a daemon or a model."""

import json
from pathlib import Path

import msgspec

from edge_judge.judge.attempt import attempt
from edge_judge.judge.conversation import alone
from edge_judge.judge.language.sentence import Sentence
from edge_judge.judge.tools.catalogue import read_catalogue
from edge_judge.judge.tools.definition import read_tool
from edge_judge.judge.tools.profile import Profile
from edge_judge.protocol import JudgeRequest

PLANTS = Path(__file__).parents[1] / "plants"


def tools_of(plant):
    return json.loads((PLANTS / plant / "tools.json").read_text("utf-8"))


TOOLS = {tool["name"]: tool for tool in tools_of("dairy") + tools_of("warehouse")}


def catalogue(tools):
    return read_catalogue(msgspec.msgpack.encode(list(tools)))


def request(query="", **fields):
    return msgspec.convert({"query": query, **fields}, JudgeRequest)


def tried(query, tool):
    """`tool` is a definition, or the name of one in the plants."""
    definition = TOOLS[tool] if isinstance(tool, str) else tool
    return attempt(alone(Sentence(query)), Profile(read_tool(definition)))
