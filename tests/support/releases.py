"""Earlier releases, from this repository's history."""

import io
import subprocess
import tarfile
from pathlib import Path

COMMITS = {1: "f6929c1", 2: "0c5176e", 3: "c5c44be"}  # for each stored format


def unpack_release(format, folder):
    """Raises `CalledProcessError` in a clone without that commit."""
    command = ["git", "archive", COMMITS[format], "gateway", "adapters"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder)
