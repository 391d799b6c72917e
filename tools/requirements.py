"""Print what pyproject.toml needs to build and to run, with the extras named on the command line."""

import sys
import tomllib
from pathlib import Path

settings = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))
project = settings["project"]
extras = [line for name in sys.argv[1:] for line in project["optional-dependencies"][name]]
print(*settings["build-system"]["requires"], *project["dependencies"], *extras, sep="\n")
