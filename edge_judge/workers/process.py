"""A worker: one bundle, one job at a time, and safe to kill at any moment."""

import contextlib
import logging
import os
from pathlib import Path

# Each would start a thread per core, for work that is too small to share.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}

from edge_judge.errors import ModelError, UsageError
from edge_judge.system.channel import Channel
from edge_judge.workers import messages
from edge_judge.workers.jobs import Worker

# Shorter work is within the front process's ordinary patience, and needs no message.
_WORTH_ANNOUNCING_MS = 30


def main() -> None:
    channel: Channel[messages.Job] = Channel.to_parent(messages.Job)
    # When the box runs out of memory, the kernel must pick a worker and not the front process.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("800")

    def announce(expected_ms: float) -> None:
        if expected_ms >= _WORTH_ANNOUNCING_MS:
            channel.send(messages.Working(expected_ms))

    try:
        job = channel.receive()
        assert isinstance(job, messages.Start)
        worker = Worker(job, announce)
        while True:
            channel.send(worker.do(job))
            job = channel.receive()
    except (EOFError, BrokenPipeError, ConnectionResetError):
        return
    except (UsageError, ModelError) as error:
        channel.send(messages.Failed(str(error), isinstance(error, UsageError)))
    except Exception as error:
        logging.exception("worker failed")
        channel.send(messages.Failed(f"{type(error).__name__}: {error}"))


if __name__ == "__main__":
    main()
