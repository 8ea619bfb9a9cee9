"""Requests of every shape, for comparing with the `laya` package."""

import msgspec

from edge_judge.questions import Question


def choice(criteria, instructions="What does the user want?", **more):
    return {"type": "choice", "instructions": instructions, "criteria": criteria, **more}


EACH_TYPE = {
    "tool": choice({"start": "start a machine", "stop": "停止", "read": None, "other": ""}),
    "urgency": {
        "type": "score",
        "instructions": "How urgent?",
        "criteria": ["low", {"a": 1}, "now"],
    },
    "command": {"type": "noul", "instructions": "Is this a command?"},
}
LOG = [f"line {n} pump temperature is {n * 7 % 90} 号线温度报警" for n in range(300)]
CASES = [
    ("stop the fan on line 3", EACH_TYPE),
    ("3号线主轴温度多少？请查询", EACH_TYPE),
    ("", EACH_TYPE),
    ("  a typed [SEP] and [MASK] and [CLS]\n\n\ttabs, émoji 🙂, ６", EACH_TYPE),
    ({"query": "打开阀门", "reading": {"value": 1.5, "ok": True, "last": None}}, EACH_TYPE),
    ([{"role": "user", "content": "start it"}, {"role": "assistant", "content": "好"}], EACH_TYPE),
    (" ".join(LOG[:9]), EACH_TYPE),
    (" ".join(LOG), EACH_TYPE),
    (LOG, EACH_TYPE),
    ("open the valve", {"one": choice(["only"]), "two": choice(["open", "close"])}),
    ("open the valve", {"order": choice(["open", "close", "read"], option_order=[2, 0, 1])}),
    ("set an alarm", {"many": choice({f"tool {n}": "set the order " * 9 for n in range(24)})}),
    ("set an alarm", {"long": choice({"a": "read the pump " * 40, "b": [1, 2]}, "why " * 400)}),
    ("set an alarm", {"structured": choice(["yes", "no"], {"task": "分类", "n": 1})}),
    (
        "please stop",
        {
            "worded": {
                "type": "noul",
                "instructions": "Is it [MASK] safe?",
                "criteria": {"True": "it is safe"},
                "labels": {"true": " safe", "false": "unsafe"},
            }
        },
    ),
]


def our_passes(model, state, questions):
    rows = model.prepare(state, msgspec.convert(questions, dict[str, Question]))
    return [(list(row.main.ids), list(row.main.markers), row.main.question_type) for row in rows]


def laya_passes(agent, state, questions):
    internal = {name: agent._to_internal(question) for name, question in questions.items()}
    items = agent._encode_state(state, list(questions), internal)
    return [(item["ids"], item["markers"], item["qtype"]) for item in items]


def probabilities(answer):
    return answer.get("probabilities") or {"true": answer["noul"], "false": 1 - answer["noul"]}
