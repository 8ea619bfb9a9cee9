"""A conversion from start to finish. Each stage's files stay until the end, so it can resume."""

import hashlib
import shutil
from pathlib import Path

import msgspec

from edge_judge import bundle
from edge_judge.bundle.manifest import Manifest, Origin
from edge_judge.system.files import read_text, write_durably
from edge_judge.system.lifetime import return_freed_memory
from edge_judge_convert.compiled import compile_draft
from edge_judge_convert.draft import Draft, make_draft
from edge_judge_convert.options import Options
from edge_judge_convert.progress import say
from edge_judge_convert.report import render_report
from edge_judge_convert.sources.locate import locate
from edge_judge_convert.toolkit import toolkit_version
from edge_judge_convert.workspace import check_replaceable, publish, workspace


def convert(options: Options) -> Manifest:
    output = options.output.resolve()
    check_replaceable(output)
    toolkit = toolkit_version() if options.target == "rk3588" else None
    rows = read_text(options.calibration) if options.calibration else ""
    say(f"Finding {options.source}")
    location = locate(options.source)
    origin = location.origin()
    with workspace(output, _job_digest(options, origin, rows, toolkit)) as work:
        attempt, compiled = 0, None
        while compiled is None:
            folder = work / f"attempt-{attempt}"
            if (saved := folder / "draft.json").exists():
                say("Resuming from the plan that an earlier run made")
            else:
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                made = make_draft(options, location, origin, folder, attempt)
                write_durably(saved, msgspec.json.encode(made))
                return_freed_memory()  # the toolkit needs it
            draft = msgspec.json.decode(saved.read_bytes(), type=Draft)
            compiled = compile_draft(draft, folder) if toolkit else {}
            attempt = draft.attempt + 1
        manifest = draft.manifest
        manifest.toolkit = toolkit
        (folder / bundle.REPORT).unlink(missing_ok=True)
        (folder / bundle.REPORT).write_text(render_report(manifest), "utf-8")
        own = (*bundle.HOST_FILES, bundle.SIM_GRAPH, bundle.SIM_WEIGHTS, bundle.REPORT)
        publish({name: folder / name for name in own} | compiled, manifest, work / "bundle", output)
    return manifest


def _job_digest(options: Options, origin: Origin, rows: str, toolkit: str | None) -> str:
    """Differs whenever the result could: the converter's own code counts too."""
    trained = options.trained and bundle.sha256_of(options.trained)
    settings = (options.target, options.precision, options.lengths, origin, rows, toolkit, trained)
    digest = hashlib.sha256(msgspec.json.encode(settings))
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
