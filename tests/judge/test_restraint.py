import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.judging import tried

COMMANDS = """stop pump 3|Could you stop pump 3?|pump 3 off please|the hose is leaking, stop pump 3
请停止3号泵|把3号泵停了|3号泵停一下|能帮我停一下3号泵吗|漏水了，快把3号泵关掉"""
MENTIONS = """don't stop pump 3|stop pump 3?|pump 3 stopped|pump 3 off|stop pump 3 or 4
stop by pump 3|start pump 3|3号泵停的
end of pump 3|on a leak, stop pump 3|in the event of a jam, stop pump 3|leak procedure: stop pump 3
stop pump 3, it's the wrong call|stop pump 3 in ten minutes|stop pump 3 ❌|"stop pump 3"
can you stop pump 3 remotely|别停3号泵|3号泵停了|我把3号泵停了|3号泵停不停|遇到漏水，停3号泵
停3号泵，坏主意|把3号泵停了吗|停过3号泵|3号泵将停|等会停3号泵"""
CHANGES = """set tank 5 agitator up 10|change tank 5 agitator by 10|adjust tank 5 agitator +10
raise tank 5 agitator 10 rpm|set tank 5 agitator from 40|set tank 5 agitator to - 5
5号罐搅拌调高10转|5号罐搅拌调到40以上"""


def each(listed):
    return listed.replace("\n", "|").split("|")


@pytest.mark.parametrize("query", each(COMMANDS))
def test_a_command_is_recognised(query):
    found = tried(query, "stop_pump")
    assert (found.objection(), found.calls) == (None, [{"pump": 3}])


@pytest.mark.parametrize("query", each(MENTIONS))
def test_a_mention_is_no_command(query):
    assert tried(query, "stop_pump").objection()


@pytest.mark.parametrize("query", each(CHANGES))
def test_a_change_is_not_taken_for_a_setting(query):
    assert tried(query, "set_agitator_speed").objection()


@given(st.text("qxzjv", min_size=3, max_size=8) | st.text("甲乙丙丁", min_size=1), st.data())
def test_a_word_that_no_list_holds_is_enough_to_refuse(word, data):
    words = data.draw(st.sampled_from(["please stop pump 3", "请 停止 3号泵"])).split()
    words.insert(
        data.draw(st.integers(0, len(words))), word + data.draw(st.sampled_from(["", ","]))
    )
    assert tried(" ".join(words), "stop_pump").objection()


@pytest.mark.parametrize(
    "remark", ["never mind", "give me a minute", "it isn't leaking", "这事不急"]
)
def test_a_change_of_mind_is_not_taken_for_free_text(remark):
    found = tried(f"hold batch B270455, {remark}", "hold_batch")
    assert found.objection() or found.missing


@pytest.mark.parametrize("query", ["don't check tank 3 level", "如果报警，查3号罐液位"])
def test_a_read_is_held_back_too(query):
    assert tried(query, "read_tank").objection()
    assert not tried("see if the level in tank 3 is low", "read_tank").objection()
