"""Train a checkpoint in Laya's format that makes real decisions, to test and time the converter.

    python scripts/train_stand_in.py clinc150/train.jsonl -o stand-in

The rows are intent rows, {"text", "label"}. Five minutes on two cores. Needs the [reference] extra.
"""

import argparse
import json
import random
from pathlib import Path
from typing import Any

import torch
from laya.common import DecisionModel, build_sequence, collate_items
from laya.train import save_checkpoint
from transformers import AutoModel, AutoTokenizer

INSTRUCTIONS = "What does the user want?"
MAX_LEN, HEAD_MAX_LEN = 1024, 256


def four_way(row: dict[str, str], labels: list[str], tokenizer: Any) -> dict[str, Any]:
    options = [*random.sample([name for name in labels if name != row["label"]], 3), row["label"]]
    random.shuffle(options)
    criteria = dict.fromkeys(name.replace("_", " ") for name in options)
    question = {"t": "choice", "ins": INSTRUCTIONS, "crit": criteria}
    ids, markers = build_sequence(tokenizer, row["text"], question, MAX_LEN, HEAD_MAX_LEN)
    return {"ids": ids, "markers": markers, "qtype": 0, "label": options.index(row["label"])}


def forward(model: DecisionModel, items: list[dict[str, Any]], pad: int) -> tuple[Any, Any]:
    batch = collate_items([items], pad)
    names = ("input_ids", "attention_mask", "marker_pos", "marker_mask", "qtype")
    with torch.autocast("cpu", torch.bfloat16):
        logits, _ = model(*(batch[name] for name in names))
    return logits, batch["label"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", type=Path)
    parser.add_argument("-o", "--output", required=True)
    parser.add_argument("--encoder", default="answerdotai/ModernBERT-base")
    parser.add_argument("--steps", type=int, default=240)
    options = parser.parse_args()

    random.seed(0)
    torch.manual_seed(0)
    rows = [json.loads(line) for line in options.rows.read_text("utf-8").splitlines()]
    rows = [row for row in rows if row["label"]]
    random.shuffle(rows)
    labels = sorted({row["label"] for row in rows})
    held_out, rows = rows[:200], rows[200:]

    tokenizer = AutoTokenizer.from_pretrained(options.encoder)
    model = DecisionModel(AutoModel.from_pretrained(options.encoder, attn_implementation="sdpa"))
    model.encoder.embeddings.requires_grad_(False)
    head = [p for name, p in model.named_parameters() if not name.startswith("encoder.")]
    body = [p for p in model.encoder.parameters() if p.requires_grad]
    optimiser = torch.optim.AdamW([{"params": body, "lr": 5e-5}, {"params": head, "lr": 2e-4}])
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / 20, 1 - step / (options.steps + 1))
    )

    model.train()
    for step in range(options.steps):
        items = [four_way(row, labels, tokenizer) for row in random.sample(rows, 16)]
        loss = torch.nn.functional.cross_entropy(*forward(model, items, tokenizer.pad_token_id))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
        if step % 20 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)

    model.eval()
    with torch.no_grad():
        items = [four_way(row, labels, tokenizer) for row in held_out]
        logits, expected = forward(model, items, tokenizer.pad_token_id)
    print(f"held-out accuracy {(logits.argmax(-1) == expected).float().mean():.3f}")
    config = {
        "encoder": options.encoder,
        "head_layers": 2,
        "act_costs": {"escalate": 1.0},
        "max_len": MAX_LEN,
        "head_max_len": HEAD_MAX_LEN,
    }
    save_checkpoint(model, tokenizer, config, options.output)


if __name__ == "__main__":
    main()
