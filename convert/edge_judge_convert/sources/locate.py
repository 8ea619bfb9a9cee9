"""Turn what the user typed into files on disk, downloading them if it is a hub name."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars

from edge_judge.bundle import sha256_of
from edge_judge.bundle.manifest import Origin
from edge_judge.errors import EdgeJudgeError, UsageError

DEFAULT_MODEL = (
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    "@e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
)
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)((?:/\w[\w.-]*)*)/?(?:@(.+))?")
_SETTINGS = [
    *("config.json", "config_sentence_transformers.json", "modules.json"),
    *("sentence_bert_config.json", "rl_agent_config.json", "encoder/config.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "tokenizer/*.json"),
    *("onnx/tokenizer.json", "[0-9]_*/*.json"),
]
_SAFETENSORS = ["model.safetensors", "model-*.safetensors", "[0-9]_*/model.safetensors"]
_ONNX = ["model.onnx", "onnx/model.onnx"]


@dataclass(frozen=True)
class Location:
    name: str
    revision: str | None
    folder: Path
    onnx: Path | None

    def origin(self) -> Origin:
        files = {path for pattern in _SETTINGS for path in self.folder.glob(pattern)}
        if self.onnx:
            files |= {p for p in self.onnx.parent.iterdir() if p.name.startswith(self.onnx.name)}
        else:
            files |= {path for pattern in _SAFETENSORS for path in self.folder.glob(pattern)}
        hashes = {str(path.relative_to(self.folder)): sha256_of(path) for path in sorted(files)}
        return Origin(self.name, self.revision, hashes)


def model_folder(onnx: Path) -> Path:
    """Hub repositories keep graphs in onnx/, one level below the tokenizer and the settings."""
    return onnx.parent.parent if onnx.parent.name == "onnx" else onnx.parent


def locate(source: str) -> Location:
    source = DEFAULT_MODEL if source == "default" else source
    path = Path(source).expanduser().absolute()
    if path.exists():
        return _inspect(path, path.resolve().name if path.is_dir() else path.stem, None)
    match = _HUB_NAME.fullmatch(source)
    if not match or match[1].endswith(".onnx"):
        raise UsageError(
            f"{source} is not a folder, a file or a hub name such as owner/model. "
            "Use `default` for the default model."
        )
    repository, inner, revision = match[1], match[2].lstrip("/"), match[3]
    if inner.endswith(".onnx"):
        prefix = f"{model_folder(Path(inner))}/".removeprefix("./")
        root = _download(repository, revision, [*(prefix + p for p in _SETTINGS), f"{inner}*"])
    else:
        prefix = f"{inner}/".lstrip("/")
        root = _download(repository, revision, [prefix + p for p in _SETTINGS + _SAFETENSORS])
        if not any((root / inner).glob("model*.safetensors")):
            _download(repository, root.name, [f"{prefix}{name}*" for name in _ONNX])
    if not (root / inner).exists():
        raise UsageError(f"{repository} has no model at `{inner}`. Check the name on the hub.")
    return _inspect(root / inner, f"{repository}/{inner}".rstrip("/"), root.name)


def _inspect(path: Path, name: str, revision: str | None) -> Location:
    if path.suffix == ".onnx":
        return Location(name, revision, model_folder(path), path)
    if not path.is_dir():
        raise UsageError(f"{path} is not an .onnx file. For other weights, give their folder.")
    if any(path.glob("model*.safetensors")):
        return Location(name, revision, path, None)
    for candidate in _ONNX:
        if (path / candidate).exists():
            return Location(name, revision, path, path / candidate)
    raise UsageError(
        f"{name} has neither model.safetensors nor model.onnx. Pickled PyTorch weights are not "
        "read: save them with `save_pretrained`, which writes safetensors."
    )


def _download(repository: str, revision: str | None, patterns: list[str]) -> Path:
    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        folder = snapshot_download(repository, revision=revision, allow_patterns=patterns)
    except Exception as error:  # the hub client passes on whatever its HTTP library raises
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        if (status := getattr(response, "status_code", None)) in (401, 403, 404):
            raise UsageError(
                f"{repository} is not a folder here, and the hub refused it (HTTP {status}). "
                "Check the name, log in with `hf auth login`, or give a folder."
            ) from None
        raise EdgeJudgeError(
            f"{repository} could not be downloaded: {str(error).splitlines()[0]} "
            "Check the network, or give a folder."
        ) from None
    return Path(folder)
