"""Names for the bands of several files. They do not depend on the tile, the dates or the files' order."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from hpcval.batch.common.paths import compute_natural_key
from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.batch.data.scenes.gdal_metadata import normalize_band_name
from hpcval.batch.data.scenes.strips import Raster

DATE_SUFFIX = re.compile(r"_t(\d+)$")
_BAND_WORD = re.compile(r"B(AND)?\d{1,3}A?", re.IGNORECASE)
_DATE = re.compile(r"(?<!\d)(19|20)\d\d[-_]?(0[1-9]|1[0-2])([-_]?[0-3]\d)?(T\d+)?(?!\d)")


def name_bands(sources: Sequence[SourceFile], rasters: Sequence[Raster]) -> list[list[str]]:
    """Return the names of each file's bands.

    A name that several files share gets the suffixes _t1, _t2..., in the natural order of their paths.
    """
    names = list(map(_find_declared_names, sources, rasters, strict=True))
    unnamed_indices = [index for index, file_names in enumerate(names) if not file_names]
    stem_names = _shorten_stems([sources[index].path for index in unnamed_indices])
    for index, name in zip(unnamed_indices, stem_names, strict=True):
        names[index] = [name]
    occurrences = defaultdict(list)
    for file_index in sorted(range(len(sources)), key=lambda index: compute_natural_key(sources[index].path)):
        for band_index, name in enumerate(names[file_index]):
            occurrences[normalize_band_name(name)].append((file_index, band_index))
    for positions in occurrences.values():
        for number, (file_index, band_index) in enumerate(positions if len(positions) > 1 else (), 1):
            names[file_index][band_index] += f"_t{number}"
    return names


def _find_declared_names(source: SourceFile, raster: Raster) -> list[str]:
    """Return [] for a single band that has neither a description nor a word such as B02 in its file name."""
    if raster.band_count > 1:
        return [*raster.band_names] or [f"band{index + 1}" for index in range(raster.band_count)]
    if source.variable_name:
        return [source.variable_name]
    return [*filter(_BAND_WORD.fullmatch, _split_words(source.path))][-1:] or [*raster.band_names]


def _shorten_stems(paths: Sequence[Path]) -> list[str]:
    """Return the file names without dates, and without the first and last words that all of them share."""
    word_lists = list(map(_split_words, paths))
    for _ in range(2):
        columns = takewhile(lambda words: len(set(words)) == 1, zip(*word_lists, strict=False))
        shared_count = len(list(columns))
        if all(len(words) > shared_count for words in word_lists):
            word_lists = [words[shared_count:] for words in word_lists]
        word_lists = [words[::-1] for words in word_lists]
    return ["_".join(words) or "band" for words in word_lists]


def _split_words(path: Path) -> list[str]:
    return re.findall(r"[^\W_]+", _DATE.sub(" ", path.stem))
