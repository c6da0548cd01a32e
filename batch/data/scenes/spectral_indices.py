"""The pairs of bands that `spectral_indices` names."""

from itertools import combinations

from hpcval.batch.data.scenes.band_names import DATE_SUFFIX
from hpcval.batch.data.scenes.bands import find_band
from hpcval.batch.data.schema import Schema
from hpcval.engine.errors import InputError

MAX_INDEX_COUNT = 1000


def resolve_band_pairs(text: str, schema: Schema) -> list[tuple[int, int]]:
    """Return pairs of feature indices. A pair of names without a date applies to every date."""
    if text == "none":
        return []
    if schema.is_sparse or any(schema.level_counts):
        raise InputError("`spectral_indices` needs a scene, or a table of numeric columns; remove it")
    names = list_band_names(schema)
    dates = [match[0] if (match := DATE_SUFFIX.search(name)) else "" for name in names]
    if text == "all":
        if (index_count := sum(dates.count(date) - 1 for date in dates) // 2) > MAX_INDEX_COUNT:
            raise InputError(
                f'spectral_indices = "all" gives {index_count:,} features, and the limit is '
                f'{MAX_INDEX_COUNT:,}; list pairs of bands, such as "{names[1]}:{names[0]}"'
            )
        return [
            (second, first)
            for first, second in combinations(range(len(names)), 2)
            if dates[first] == dates[second]
        ]

    def find_feature(name: str, date: str) -> int | None:
        if name.isdecimal() and schema.scene_metadata and find_band(name, names) is None:
            band_indices = schema.scene_metadata.band_indices
            return band_indices.index(int(name) - 1) if int(name) - 1 in band_indices else None
        index = find_band(name, names)
        return find_band(name + date, names) if index is None else index

    pairs = []
    for item in text.split(","):
        first_name, _, second_name = map(str.strip, item.partition(":"))
        item_pairs = [
            (first, second)
            for date in dict.fromkeys(dates)
            if (first := find_feature(first_name, date)) is not None
            and (second := find_feature(second_name, date)) not in (None, first)
            and second is not None
        ]
        if not item_pairs:
            raise InputError(
                f"{item.strip()!r} in `spectral_indices` is not a pair of different bands; write A:B with "
                f"numbers, or with names from {', '.join(names[:20])}"
            )
        pairs += item_pairs
    return list(dict.fromkeys(pairs))


def list_band_names(schema: Schema) -> list[str]:
    """Return the name of each feature, as the scene's files declare it if they do."""
    if (metadata := schema.scene_metadata) and metadata.band_names:
        return [metadata.band_names[index] for index in metadata.band_indices]
    return list(schema.feature_names)
