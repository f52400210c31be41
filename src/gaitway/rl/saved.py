"""Reading what `torch.save` wrote."""

import zipfile
from pathlib import Path
from typing import Any

import torch


def load_saved(file: Path) -> Any:
    """Tensors and numbers. A damaged file raises, as does any other object, and nothing is run."""
    with zipfile.ZipFile(file) as archive:  # torch writes checksums, and does not read them
        if archive.testzip():
            raise zipfile.BadZipFile
    return torch.load(file, map_location="cpu", weights_only=True)
