"""What every demo returns, and where two of them find their data."""

import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Outcome(NamedTuple):
    """Three lines for people, their `numbers` for programs (always with "seconds" and "error"), and a picture."""

    problem: str
    time: str
    check: str
    numbers: dict[str, float]
    figure: "Figure"


class PackagedFile(NamedTuple):
    """A data file in another package, which is not imported: that would need pandas and more."""

    package: str
    name: str

    def is_installed(self) -> bool:
        return bool(self._paths())

    def path(self) -> Path:
        return self._paths()[0]

    def _paths(self) -> list[Path]:
        spec = importlib.util.find_spec(self.package)
        folders = (spec and spec.submodule_search_locations) or ()
        return [path for folder in folders if (path := Path(folder, self.name)).is_file()]
