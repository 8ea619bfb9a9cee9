import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_judge.judge.language.lexicon import WORDS
from edge_judge.judge.language.sentence import Sentence
from support.judging import TOOLS, tried


def tool(properties, required=(), **schema):
    parameters = {"type": "object", "properties": properties, "required": [*required], **schema}
    return {"name": "list_parts", "risk": "read", "parameters": parameters}


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *[("６", 6), ("三号", 3), ("一百八", 180), ("一百零八", 108), ("两千五", 2500)],
        *[("two hundred", 200), ("a hundred and five", 105), ("two point five", 2.5), ("third", 3)],
        *[("1,200", 1200), ("-0.5", -0.5), ("零下十八", -18), ("minus four", -4), ("1.5万", 15000)],
        *[("百分之五十", 50), ("一个半小时", 1.5), ("half an hour", 0.5)],
        *[("one eighty", None), ("三四", None), ("七八十", None)],
    ],
)
def test_numbers_as_people_write_them(written, value):
    [token] = Sentence(written).tokens
    assert token.number.value == value


@pytest.mark.parametrize(
    ("query", "name", "calls"),
    [
        ("at 90 l/min start pump 2", "start_pump", [{"pump": 2, "flow": 90}]),
        ("start pump2 at 6 m3/h", "start_pump", [{"pump": 2, "flow": 100}]),
        ("2号泵每分钟九十升启动", "start_pump", [{"pump": 2, "flow": 90}]),
        ("set room 1 to 41 F", "set_cold_room_target", [{"room": 1, "celsius": 5}]),
        ("set room 1 from 5 to 3", "set_cold_room_target", [{"room": 1, "celsius": 3}]),
        ("stop pump 3, no wait, 4", "stop_pump", [{"pump": 4}]),
        ("stop pumps 3 and 4", "stop_pump", [{"pump": 3}, {"pump": 4}]),
        ("shut v 310", "set_valve", [{"valve": "V-310", "state": "closed"}]),
        ("七号罐酸碱度", "read_tank", [{"tank": 7, "sensor": "ph"}]),
        ("turn the aisle 4 lights off", "switch_aisle_lights", [{"aisle": 4, "on": False}]),
        ("deliveries on March 4th, 2026", "list_deliveries", [{"date": "2026-03-04"}]),
        ("how much cane sugar is left", "find_ingredient", [{"ingredient": "cane sugar"}]),
        ('hold B270001 "4 lids off"', "hold_batch", [{"batch": "B270001", "reason": "4 lids off"}]),
        (
            "move 2 cartons to A-01-1 from B-02-2",
            "move_stock",
            [{"cartons": 2, "to_bin": "A-01-1", "from_bin": "B-02-2"}],
        ),
    ],
)
def test_each_value_goes_to_its_parameter(query, name, calls):
    found = tried(query, name)
    assert (found.calls, found.missing, found.doubts) == (calls, [], [])


@pytest.mark.parametrize(
    ("query", "name", "missing"),
    [
        ("set room 1 to 40 F", "set_cold_room_target", "celsius"),  # 4.44... would be rounded
        ("set room 1 to 4 kg", "set_cold_room_target", "celsius"),
        ("set the cold room to 3", "set_cold_room_target", "room"),
        ("set tank 1 agitator to one ten", "set_agitator_speed", "speed"),
        ("start pump 1 at full flow", "start_pump", "flow"),
        ("deliveries on 03/04/2026", "list_deliveries", "date"),
        ("move 2 cartons A-01-1 B-02-2", "move_stock", "from_bin"),
    ],
)
def test_what_would_be_a_guess_is_asked_for(query, name, missing):
    found = tried(query, name)
    assert missing in found.missing and missing not in found.calls[0]


@pytest.mark.parametrize("query", ["stop pump 3 for 10 minutes", "stop pump 3 R7", "stop mixer 3"])
def test_a_value_left_unexplained_is_a_doubt(query):
    assert tried(query, "stop_pump").doubts


@pytest.mark.parametrize("query", ["list the parts of this press", "list the parts of B#"])
def test_a_name_that_is_only_pointed_at_or_cut_short_is_a_doubt(query):
    named = tool({"machine": {"type": "string"}}, ["machine"])
    assert tried(query, named).doubts and not tried("list the parts of press", named).doubts


def test_a_label_is_no_part_of_its_value():
    found = tried("list parts, order is 4471", tool({"order": {"type": "string"}}, ["order"]))
    assert found.calls == [{"order": "4471"}]


def test_a_target_is_no_change():
    nudge = tool({"feed_delta": {"type": "integer"}}, ["feed_delta"])
    assert tried("feed to 90", nudge).doubts and not tried("feed by 9", nudge).doubts


def test_a_relative_date_counts_from_today():
    before = datetime.date.today()
    [call] = tried("昨天的到货", "list_deliveries").calls
    assert call["date"] in {str(d - datetime.timedelta(1)) for d in (before, datetime.date.today())}


@pytest.mark.parametrize(
    "query", ["between 5 and 20 kg", "from 5 to 20 kg", "5-20 kg", "5到20公斤"]
)
def test_a_range_fills_both_ends(query):
    weight = {"type": "number", "description": "In kg."}
    found = tried(query, tool({"min_weight": weight, "max_weight": weight}, ["min_weight"]))
    assert found.calls == [{"min_weight": 5, "max_weight": 20}]


def test_a_schema_as_pydantic_writes_it():
    properties = {
        "grade": {"$ref": "#/$defs/Grade"},
        "shelf": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": None},
        "rack": {"type": ["integer", "null"]},
        "colours": {"type": "array", "items": {"allOf": [{"$ref": "#/$defs/Colour"}]}},
    }
    known = {"Grade": {"enum": ["prime", "seconds"]}, "Colour": {"enum": ["red", "blue"]}}
    found = tried("prime parts, red and blue, rack 2 shelf 3", tool(properties, **{"$defs": known}))
    assert found.calls == [{"grade": "prime", "shelf": 3, "rack": 2, "colours": ["red", "blue"]}]


OTHERS = [*"号泵:,.\"'(一İ\n1", "2.5", "-3", "V-204", "pump", "tank", "二十", "kg", "3pm"]


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(sorted(WORDS)) | st.sampled_from(OTHERS) | st.text(max_size=3)),
    st.sampled_from(sorted(TOOLS)),
)
def test_any_text_binds_only_the_tools_own_parameters(pieces, name):
    found = tried(" ".join(pieces), name)
    assert isinstance(found.objection(), str | None)
    assert found.calls[0].keys() <= TOOLS[name]["parameters"]["properties"].keys()
