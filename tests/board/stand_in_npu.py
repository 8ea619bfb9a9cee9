"""The other half of stand_in_runtime.c: it runs the ONNX graph that each .rknn was compiled from.

    python stand_in_npu.py GRAPHS SOCKET

GRAPHS holds each graph under the SHA-256 of its .rknn file.
"""

import hashlib
import socketserver
import struct
import sys
import threading
import time
from pathlib import Path

import numpy as np
import onnxruntime

ACTIONS = {"fail": 1, "hang": 2, "crash": 3, "leak": 4, "stale": 5}


class StandInNpu(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, graphs, path):
        super().__init__(str(path), _Context)
        Path(path).chmod(0o666)
        self.graphs = Path(graphs)
        # Given a graph's name and the core mask: None, a key of ACTIONS, or one of "zeros", "nan",
        # "wrong", "no mask" and "no type". As a number, the seconds that the run takes.
        self.fault = lambda name, cores: None
        self.loads, self.runs = [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], OSError | EOFError):  # lanes get killed
            super().handle_error(request, client_address)


class _Context(socketserver.StreamRequestHandler):
    def read(self, size):
        if len(data := self.rfile.read(size)) < size:
            raise EOFError
        return data

    def handle(self):
        model = self.read(*struct.unpack("I", self.read(4)))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        graph = self.server.graphs / f"{hashlib.sha256(model).hexdigest()}.onnx"
        session = onnxruntime.InferenceSession(str(graph), options)
        name, inputs = session.get_modelmeta().graph_name, session.get_inputs()
        if self.server.fault(name, None) == "unloadable":
            return
        self.server.loads.append(name)
        shapes = [size for tensor in (*inputs, *session.get_outputs()) for size in tensor.shape]
        self.wfile.write(struct.pack("16I", len(inputs), *shapes, *[0] * (15 - len(shapes))))
        while True:
            (cores,) = struct.unpack("I", self.read(4))
            feed = {
                x.name: np.frombuffer(self.read(4 * np.prod(x.shape)), "f").reshape(x.shape)
                for x in inputs
            }
            self.server.runs.append((name, cores))
            self.answer(session, feed, self.server.fault(name, cores))

    def answer(self, session, feed, fault):
        if isinstance(fault, float):
            time.sleep(fault)
        self.wfile.write(struct.pack("I", ACTIONS.get(fault, 0)))
        if fault in ACTIONS and fault != "leak":
            return
        if lost := {"no mask": "mask", "no type": "question_type"}.get(fault):
            feed[lost] = feed[lost] * 0
        output = session.run(None, feed)[0].astype(np.float16).astype(np.float32)
        factor = {"zeros": 0.0, "nan": np.nan, "wrong": -1.0}.get(fault, 1.0)
        self.wfile.write((output * np.float32(factor)).tobytes())


if __name__ == "__main__":
    StandInNpu(*sys.argv[1:]).serve_forever()
