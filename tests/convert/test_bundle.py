"""A bundle is whole or refused, and writing one never harms what was there."""

import hashlib
import json
import random
import shutil
import signal
import subprocess

import pytest

from edge_judge.bundle import Bundle
from edge_judge.errors import BundleError, UsageError
from edge_judge_convert.report import render_report
from support.harness import PROGRAM, convert, refusal, run

FILES = [
    "manifest.json",
    "tokenizer.json",
    "embeddings.npy",
    "tables.npz",
    "sim.onnx",
    "sim.weights",
]


@pytest.fixture
def copy(laya_bundle, short_tmp):
    return shutil.copytree(laya_bundle, short_tmp / "bundle")


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "harm", [flip_a_bit, lambda p: p.write_bytes(b"cut"), lambda p: p.unlink()]
)
def test_damage_is_named(copy, name, harm):
    harm(copy / name)
    with pytest.raises(BundleError, match=name):
        Bundle.open(copy).verify()


def test_the_daemon_refuses_a_damaged_bundle(copy, short_tmp):
    flip_a_bit(copy / "sim.weights")
    serve = ["serve", "--backend", "sim", "--endpoint", f"ipc://{short_tmp}/s"]
    assert "sim.weights does not match" in refusal(*serve, "--bundle", copy)


def test_a_later_format_is_told_from_damage(copy):
    (copy / "manifest.json").write_text('{"format": 2}')
    assert "has format 2" in refusal("inspect", copy)


def test_a_fuzzed_manifest_is_read_or_refused(copy):
    rng, original = random.Random(0), (copy / "manifest.json").read_text()
    odd = [None, -1, 1e308, "", "../x", [], {}, True, [[[]]], 2**70, "\ud800"]

    def mutated(value):
        if isinstance(value, dict | list) and value and rng.random() < 0.8:
            key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
            value[key] = mutated(value[key])
            return value
        return rng.choice(odd)

    refused = 0
    for attempt in range(600):
        text = json.dumps(mutated(json.loads(original))).encode()
        if attempt % 5 == 0:
            cut = rng.randrange(len(text))
            text = text[:cut] + rng.choice([rng.randbytes(3), b"[" * 50_000]) + text[cut + 2 :]
        (copy / "manifest.json").write_bytes(text)
        (copy / "manifest.sha256").write_text(hashlib.sha256(text).hexdigest())
        try:
            Bundle.open(copy).verify()
        except BundleError:
            refused += 1
    assert refused > 400


def test_inspect(laya_bundle):
    document = json.loads(run("inspect", laya_bundle, "--json").stdout)
    assert document["lengths"] == [48, 64, 80, 96, 128, 160, 192]
    assert document["agreement"]["onnxruntime"]["rate"] == 1
    assert "model.safetensors" in document["source"]["sha256"]
    assert "layer3" in run("inspect", laya_bundle).stdout


def test_the_report_keeps_names_as_text(laya_bundle):
    manifest = Bundle.open(laya_bundle).manifest
    manifest.name = "<script>x</script>"
    page = render_report(manifest)
    assert "&lt;script&gt;" in page
    assert not any(word in page for word in ("<script", "src=", "href="))


def test_a_killed_conversion_leaves_the_old_bundle_whole(copy, encoder_source):
    command = [*PROGRAM, "convert", str(encoder_source), "-o", str(copy), "--target", "sim"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as converting:
        next(line for line in converting.stderr if line.startswith("Rounding"))
        converting.send_signal(signal.SIGKILL)
    Bundle.open(copy).verify()
    assert Bundle.open(copy).manifest.head.kind == "laya"

    assert Bundle.open(convert(encoder_source, copy)).manifest.head.kind == "encoder"
    assert [path.name for path in copy.parent.iterdir()] == ["bundle"]


def test_files_that_are_not_a_bundles_are_never_replaced(copy, laya_source):
    (copy / "notes.txt").write_text("mine")
    for output in (copy, copy / "notes.txt", laya_source):
        with pytest.raises(UsageError, match="hoose another -o"):
            convert(laya_source, output)
    assert (copy / "notes.txt").read_text() == "mine"
