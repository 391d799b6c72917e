"""Which curves of a catalogue have rows in more than one partition."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from headrace.period._columns import NONE, given_column

_IDS_IN_A_BUCKET = 2_000_000
_MOST_SPANNING = 1_000_000
# A task reads each of these whole.
_MOST_NEIGHBORS = 8


@dataclass
class Spans:
    """Of one partition. A curve that spans several belongs to the first of them."""

    #: Its own curves that go on elsewhere, by the partition that has more of them.
    fetched: dict[Path, list[str]] = field(default_factory=dict)
    #: Curves that an earlier partition searches.
    ceded: list[str] = field(default_factory=list)
    #: Its own curves that are too scattered, with the number of their partitions.
    refused: dict[str, int] = field(default_factory=dict)


def _ids_of(item: tuple[int, Path], group: str) -> Any:
    """A partition that cannot be read has none here. Its search names the fault, and once that is mended, the stamps of
    its neighbours no longer fit."""
    import pandas as pd

    from headrace.io import read_parquet_keys

    try:
        labels = read_parquet_keys(item[1], lambda table: given_column(table, group) or "").labels
    except (ValueError, OSError):
        labels = []
    return pd.DataFrame({"id": pd.array(labels, "string[pyarrow]"), "part": item[0]}).astype({"part": "int32"})


def _repeated(frame: Any) -> Any:
    return frame[frame.duplicated("id", keep=False)].sort_values(["id", "part"]).head(_MOST_SPANNING + 1)


def _places(client: Any, partitions: list[Path], group: str) -> dict[str, list[int]]:
    """The ids are shuffled among the workers, so that no process holds them all."""
    import dask.dataframe

    from_map: Any = dask.dataframe.from_map
    meta = _ids_of((0, Path()), group)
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
    if group is None or group.lower() == NONE or len(partitions) == 1:
        return {}
    spans: dict[Path, Spans] = defaultdict(Spans)
    for name, parts in _places(client, partitions, group).items():
        first, *others = (partitions[part] for part in parts)
        own = spans[first]
        if len(own.fetched.keys() | others) > _MOST_NEIGHBORS:
            own.refused[name] = len(parts)
        for other in others:
            spans[other].ceded.append(name)
            if name not in own.refused:
                own.fetched.setdefault(other, []).append(name)
    order = {path: place for place, path in enumerate(partitions)}
    for own in spans.values():
        own.fetched = dict(sorted(own.fetched.items(), key=lambda item: order[item[0]]))
    return spans
