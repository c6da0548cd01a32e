import pytest
from numpy.testing import assert_array_equal

from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.batch.data.preview import preview_data
from hpcval.engine.errors import InputError
from tests.batch.data.sample_scenes import CUBE, LABEL_MAP, write_envi, write_geotiff


@pytest.mark.parametrize("suffix", [".hyspex", ".rfl", ".L2A"])
def test_cube_opens_with_any_suffix(workspace, suffix):
    write_envi(workspace, "cube", CUBE)
    (workspace.directory / "cube.img").rename(workspace.directory / f"cube{suffix}")
    workspace.write_file("cube.csv", "a,b\n" + "1,2\n" * 1000)
    workspace.write_file("cube.log", "acquired at noon\n")
    labels = write_geotiff(workspace, "gt.tif", LABEL_MAP)
    for path in ("cube.hdr", f"cube{suffix}"):
        assert_array_equal(workspace.load_training(path=path, labels=labels).rows.x, CUBE[LABEL_MAP > 0])
    assert SourceFile(workspace.directory / "cube.csv").format == "text"


@pytest.mark.parametrize("header_name", ["library.hdr", "library.sli.hdr"])
def test_spectral_library_is_refused_by_name(workspace, header_name):
    write_envi(workspace, "library", CUBE[..., 0], extra="file type = ENVI Spectral Library\n")
    (workspace.directory / "library.img").rename(workspace.directory / "library.sli")
    (workspace.directory / "library.hdr").rename(workspace.directory / header_name)
    for name in ("library.sli", header_name):
        with pytest.raises(InputError, match="ENVI spectral library, which is not supported"):
            preview_data(workspace.directory / name)
