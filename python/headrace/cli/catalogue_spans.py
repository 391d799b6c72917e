"""Which curves of a catalogue have rows in more than one partition."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from headrace.cli.catalogue_folder import columns_in_path
from headrace.period._columns import NONE, given_column, star_columns

if TYPE_CHECKING:
    from headrace.io import Table

_IDS_IN_A_BUCKET = 2_000_000
_MOST_SPANNING = 1_000_000
# A task reads each of these whole.
MOST_NEIGHBORS = 8


@dataclass
class Spans:
    """Of one partition. A curve that spans several belongs to the first of them."""

    #: Its own curves that go on elsewhere, by the partition that has more of them.
    fetched: dict[Path, list[str]] = field(default_factory=dict)
    #: Curves that an earlier partition searches.
    ceded: list[str] = field(default_factory=list)
    #: Its own curves that are too scattered, with the number of their partitions.
    refused: dict[str, int] = field(default_factory=dict)


def _frame(ids: list[str], part: int) -> Any:
    import pandas as pd

    return pd.DataFrame({"id": pd.array(ids, "string[pyarrow]"), "part": part}).astype({"part": "int32"})


def _ids_of(item: tuple[int, Path], group: str | None) -> Any:
    """Without a `group`, that of the one star that the partition holds, if it says.

    A partition that cannot be read ends the run: any curve might go on in it.
    """
    from headrace.io import read_parquet_keys

    part, path = item
    in_path = columns_in_path(path)
    ids: list[str] = []

    def choose(table: Table) -> str | None:
        stored = list(table.names)
        for column in in_path.items():
            table.add_constant(*column)
        name = next(iter(star_columns(table.names)), None) if group is None else given_column(table, group)
        if name in stored:
            return name
        ids.extend(filter(None, [in_path.get(name or "")]))
        return None

    stored_ids = read_parquet_keys(path, choose).labels
    return _frame(ids + (stored_ids if group is not None or len(stored_ids) == 1 else []), part)


def _repeated(frame: Any) -> Any:
    return frame[frame.duplicated("id", keep=False)].sort_values(["id", "part"]).head(_MOST_SPANNING + 1)


def _places(client: Any, partitions: list[Path], group: str | None) -> dict[str, list[int]]:
    """The ids are shuffled among the workers, so that no process holds them all."""
    import dask.dataframe

    from_map: Any = dask.dataframe.from_map
    meta = _frame([], 0)
    ids = client.persist(from_map(_ids_of, list(enumerate(partitions)), args=[group], meta=meta))
    buckets = 1 + len(ids) // _IDS_IN_A_BUCKET
    gathered = ids.repartition(npartitions=1) if buckets == 1 else ids.shuffle(on="id", npartitions=buckets)
    repeated = client.persist(gathered.map_partitions(_repeated, meta=meta))
    if len(repeated) > _MOST_SPANNING:
        from headrace.io.cells import quote

        first = repeated.head(2, npartitions=-1)
        raise ValueError(
            f"curve {quote(first['id'].iloc[0])} has rows in {partitions[first['part'].iloc[0]]} and "
            f"{partitions[first['part'].iloc[1]]}, and very many others span partitions too; "
            "partition the catalogue by star"
        )
    places = defaultdict(list)
    for name, part in repeated.compute().itertuples(index=False):
        places[name].append(int(part))
    return dict(sorted(places.items()))


def find_spans(client: Any, partitions: list[Path], group: str | None) -> dict[Path, Spans]:
    from headrace.io.cells import quote

    if (group or "").lower() == NONE or len(partitions) == 1:
        return {}
    spans: dict[Path, Spans] = defaultdict(Spans)
    for name, parts in _places(client, partitions, group).items():
        first, *others = (partitions[part] for part in parts)
        if group is None:
            raise ValueError(
                f"star {quote(name)} has rows in {first} and {others[0]}; name its column with --group to search it "
                "whole, or pass --group none to take each partition as a curve"
            )
        own = spans[first]
        if len(own.fetched.keys() | others) > MOST_NEIGHBORS:
            own.refused[name] = len(parts)
        for other in others:
            spans[other].ceded.append(name)
            if name not in own.refused:
                own.fetched.setdefault(other, []).append(name)
    order = {path: place for place, path in enumerate(partitions)}
    for own in spans.values():
        own.fetched = dict(sorted(own.fetched.items(), key=lambda item: order[item[0]]))
    return spans
