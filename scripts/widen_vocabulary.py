"""Copy a Laya checkpoint with its word table grown to the multilingual checkpoint's 256,000 rows.

python scripts/widen_vocabulary.py stand-in stand-in-256k
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

ROWS, TABLE = 256_000, "encoder.embeddings.tok_embeddings.weight"

if __name__ == "__main__":
    folder = Path(shutil.copytree(*sys.argv[1:]))
    tensors = load_file(folder / "model.safetensors")
    tensors[TABLE] = np.resize(tensors[TABLE], (ROWS, tensors[TABLE].shape[1]))
    save_file(tensors, folder / "model.safetensors")
    config = json.loads((folder / "encoder/config.json").read_text()) | {"vocab_size": ROWS}
    (folder / "encoder/config.json").write_text(json.dumps(config))
