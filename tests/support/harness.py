"""Drive the product as a user would: by its program, its socket and its files."""

import contextlib
import subprocess
import sys
import time

import msgpack
import zmq

from edge_judge import Client
from edge_judge.bundle import Bundle
from edge_judge.daemon.launch import running_daemon, wait_until_ready
from edge_judge.models import load_model
from edge_judge.models.backends.cpu_graph import CpuGraph

PROGRAM = [sys.executable, "-m", "edge_judge"]
# Tests assert what is answered, not how soon, so they allow a slow machine its time.
PATIENT = 20_000
PICK = {"pick": {"type": "choice", "instructions": "which?", "criteria": ["start", "stop", "read"]}}
FAN = [{"name": "read_fan", "description": "Read the fan", "risk": "read"}]


def run(*arguments, program=PROGRAM, **options):
    done = subprocess.run(
        [*program, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def refusal(*arguments):
    done = run(*arguments, timeout=120)
    assert done.returncode == 2, done.stdout + done.stderr
    return done.stderr


def eventually(check, seconds=60):
    stop = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < stop, "it did not happen in time"
        time.sleep(0.02)
    return result


@contextlib.contextmanager
def serving(folder, *bundles, config="", options=("--backend", "sim"), ready=True, **launch):
    (folder / "config.toml").write_text(config, "utf-8")
    options = [*options, "--config", str(folder / "config.toml")]
    options += [part for bundle in bundles for part in ("--bundle", str(bundle))]
    with running_daemon(folder, options, **launch) as daemon, Client(daemon.endpoint) as client:
        if ready:
            wait_until_ready(daemon)
        yield daemon, client


@contextlib.contextmanager
def raw_socket(endpoint, kind=zmq.REQ):
    with zmq.Context.instance().socket(kind) as socket:
        socket.linger, socket.rcvtimeo = 0, PATIENT
        socket.connect(endpoint)
        yield socket


def exchange(endpoint, request):
    with raw_socket(endpoint) as socket:
        socket.send(request if isinstance(request, bytes) else msgpack.packb(request))
        return msgpack.unpackb(socket.recv())


def open_model(folder):
    """The host's side of a bundle, and a function from a pass to its vector."""
    manifest = Bundle.open(folder).manifest
    model = load_model(folder, manifest.head, manifest.lengths[-1])
    graph = CpuGraph(folder / "sim.onnx", model.tables)
    return model, lambda given: model.reduce(graph.run([given])[0])


def convert(source, output, target="sim", precision="fp16", **options):
    from edge_judge_convert.options import Options
    from edge_judge_convert.pipeline import convert

    convert(Options(str(source), output, target, precision, **options))
    return output
