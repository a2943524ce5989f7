"""Where `make interop` installs the programs of requirements.txt and package.json."""

import shutil
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "build/interop"


def installed(name):
    for path in (FOLDER / "python/bin" / name, FOLDER / "node_modules/.bin" / name):
        if path.exists():
            return str(path)
    raise FileNotFoundError(f"{name} is not in {FOLDER}; run `make interop`")


def node_script(name):
    """The command that runs one of this folder's scripts. Node finds a script's packages only beside it."""
    return ["node", str(shutil.copy(Path(__file__).with_name(name), FOLDER))]
