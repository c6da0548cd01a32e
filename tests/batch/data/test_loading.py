import subprocess
import sys

from tests.batch.data.sample_text import CLEAN_LIBSVM


def test_loading_small_files_imports_no_heavy_library(workspace):
    workspace.write_file("rows", CLEAN_LIBSVM)
    workspace.write_file("table", "x,y\n1,2\n2,3\n")
    script = """
import pathlib, sys
from hpcval.batch.data.loading import DataSection, load_dataset
for name, arrow_module in [("rows", "pyarrow"), ("table", "pyarrow.compute")]:
    for _ in range(2):
        load_dataset(DataSection(path=name), pathlib.Path(), pathlib.Path("store"))
    print(sorted(sys.modules.keys() & {"scipy", "pandas", "sklearn", arrow_module, "rasterio", "PIL"}))
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], cwd=workspace.directory, text=True)
        == "[]\n[]\n"
    )
