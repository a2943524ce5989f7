"""Earlier releases, from this repository's history."""

import io
import subprocess
import tarfile
from pathlib import Path

FORMAT_1 = "f6929c1"


def unpack_format_1(folder):
    """Raises `CalledProcessError` in a clone without that commit."""
    command = ["git", "archive", FORMAT_1, "gateway", "adapters"]
    archive = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder)
