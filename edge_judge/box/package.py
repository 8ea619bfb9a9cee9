"""Make the one archive that a technician carries to a board."""

import json
import tarfile
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from edge_judge.box.wheels import download_dependencies, write_own_wheel
from edge_judge.bundle import MANIFEST, MANIFEST_HASH, sha256_of
from edge_judge.config import read_config
from edge_judge.errors import UsageError
from edge_judge.settings import load_settings

_HERE = Path(__file__).parent


def make_package(bundles: Sequence[Path], config: Path | None, python: str, output: Path) -> None:
    config = (config or _HERE / "config.toml").absolute()
    if read_config(config, {}).bundles:
        raise UsageError(f"{config} names `bundles`. Leave that out, and give them as --bundle.")
    settings = load_settings(config, {"bundles": [str(folder) for folder in bundles]})
    files = {"install": _HERE / "installer.py", "edge-judge.service": _HERE / "edge-judge.service"}
    files["config/config.toml"] = config
    if tools := settings.config.tools:
        if not Path(tools).is_relative_to(config.parent) or ".." in Path(tools).parts:
            raise UsageError(f"{tools} must lie in the folder of {config}, to be packed with it.")
        files[f"config/{Path(tools).relative_to(config.parent)}"] = Path(tools)
    for index, bundle in enumerate(settings.bundles):
        bundle.verify()
        for name in (MANIFEST, MANIFEST_HASH, *bundle.manifest.files):
            files[f"bundles/{index}-{bundle.manifest.head.kind}/{name}"] = bundle.folder / name

    output.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.absolute().parent, prefix=".packing-") as scratch:
        folder, backend = Path(scratch), settings.config.backend
        # HTTP and Redis go in too, so that an offline box can switch them on later.
        runtime = "device" if backend == "npu" else "sim"
        download_dependencies(folder, python, [runtime, "http", "redis"])
        write_own_wheel(folder)
        files |= {f"wheels/{wheel.name}": wheel for wheel in folder.glob("*.whl")}
        facts = {"format": 1, "version": metadata.version("edge-judge"), "python": python}
        facts |= {"backend": backend, "memory_mb": settings.config.memory_mb}
        files["package.json"] = folder / "package.json"
        files["package.json"].write_text(json.dumps(facts))
        sums = "".join(f"{sha256_of(path)}  {name}\n" for name, path in sorted(files.items()))
        files["SHA256SUMS"] = folder / "SHA256SUMS"
        files["SHA256SUMS"].write_text(sums, "utf-8")
        _write_archive(files, folder / "archive", compressed=output.suffix in (".gz", ".tgz"))
        (folder / "archive").replace(output)


def _write_archive(files: dict[str, Path], path: Path, compressed: bool) -> None:
    with (
        tarfile.open(path, "w:gz", compresslevel=1)
        if compressed
        else tarfile.open(path, "w") as tar
    ):
        for name, source in sorted(files.items()):
            entry = tarfile.TarInfo(f"edge-judge/{name}")
            entry.size, entry.mtime = source.stat().st_size, int(source.stat().st_mtime)
            entry.mode = 0o755 if name == "install" else 0o644
            with source.open("rb") as file:
                tar.addfile(entry, file)
