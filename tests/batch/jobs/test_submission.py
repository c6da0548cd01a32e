"""`hpcval submit` and its pinned prediction inputs, with mocks of Slurm's commands."""

import sys

import numpy as np
import pytest
import rasterio

from hpcval.batch.data.formats.source_file import SourceFile
from hpcval.batch.data.scenes.raster import open_cube
from hpcval.batch.jobs.prediction_inputs import pin_prediction_input
from hpcval.batch.jobs.registry import load_jobs
from tests.runs import SVM_GRID


def test_dry_run_writes_nothing_and_edited_script_must_match_the_run(local_shell):
    local_shell.write_run_file(SVM_GRID + "[slurm]\ncpus = 1\ntime = 10\n")
    local_shell.mock_program("sinfo", "echo 'p*|up|infinite|1-infinite|1|8|8000|0/8/0/8'")
    local_shell.mock_program("scontrol", "exit 1")
    local_shell.mock_program("sbatch", 'for last; do :; done; cp "$last" submitted; echo "12;other"')
    script = local_shell.run_command("hpcval submit run.toml --dry-run")
    assert script.startswith("#!/bin/bash\n#SBATCH") and not (local_shell.directory / "hpcval-store").exists()
    assert sys.prefix in script
    (local_shell.directory / "edited").write_text(script.replace("--time=10", "--time=20"), newline="\r\n")
    assert "Submitted job 12." in local_shell.run_command("hpcval submit run.toml --script edited")
    assert (local_shell.directory / "submitted").read_bytes().decode() == script.replace(
        "--time=10", "--time=20"
    )
    local_shell.write_run_file()
    assert "new --dry-run script" in local_shell.run_command(
        "hpcval submit run.toml --script edited", exit_code=2
    )


def test_invalid_prediction_input_is_rejected_before_submission(local_shell):
    local_shell.write_run_file()
    (local_shell.directory / "new").write_text("1 1:0.5 2:oops\n")
    output = local_shell.run_command(
        "hpcval batch run.toml && hpcval submit run.toml --here --predict new -o out", exit_code=2
    )
    assert "oops" in output and not load_jobs(local_shell.directory / "hpcval-store")


@pytest.mark.slow
def test_pending_predict_job_uses_the_input_as_submitted(local_shell):
    local_shell.write_run_file(SVM_GRID + "[slurm]\ncpus = 1\ntime = 10\n")
    local_shell.mock_program("sinfo", "echo 'p*|up|infinite|1-infinite|1|8|8000|0/8/0/8'")
    for name in ("scontrol", "squeue"):
        local_shell.mock_program(name, "exit 1")
    local_shell.mock_program("sbatch", 'for last; do :; done; cp "$last" submitted; echo 12')
    local_shell.mock_program("srun", 'shift 3; exec "$@"')
    submit = "hpcval submit run.toml --predict new -o out"
    local_shell.run_command(f"hpcval batch run.toml && cp data new && {submit} --dry-run > script")
    assert not list(local_shell.directory.rglob("queries"))
    assert "Submitted job 12" in local_shell.run_command(f"{submit} --script script")
    assert "No new job" in local_shell.run_command(submit)
    local_shell.run_command("head -n 5 data > new")
    assert "different rows into the same output" in local_shell.run_command(submit, exit_code=2)
    assert "new --dry-run script" in local_shell.run_command(f"{submit} --script script", exit_code=2)
    local_shell.run_command("rm new && bash submitted")
    assert (local_shell.directory / "out").read_text() == local_shell.run_command(
        "hpcval predict run.toml data"
    )


@pytest.mark.parametrize(
    ("driver", "name"), [("ENVI", "cube.hdr"), ("ENVI", "cube.img"), ("GTiff", "cube.tif")]
)
def test_pinned_image_includes_its_sidecar_files(tmp_path, driver, name):
    transform, cube = rasterio.Affine(10, 0, 500, 0, -10, 900), np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    file, options = ("cube.img", {}) if driver == "ENVI" else (name, {"profile": "baseline", "tfw": "yes"})
    with rasterio.open(
        tmp_path / file, "w", driver, 4, 3, 2, "EPSG:32633", transform, cube.dtype, **options
    ) as image:
        image.write(cube)
    (tmp_path / "cube.png").touch()
    pinned = pin_prediction_input(tmp_path / "store", "run", tmp_path / name, save=True)
    with open_cube(SourceFile.from_path(pinned)) as raster:
        assert raster.transform == tuple(transform)[:6] and "32633" in raster.crs
    assert not pinned.with_name("cube.png").exists()


@pytest.mark.parametrize("sidecar", ["cube.tfw", "cube.WLD", "cube.prj", "cube.tif.aux.xml", "cube.tif.msk"])
def test_changed_sidecar_file_does_not_alter_the_pinned_copy(tmp_path, sidecar):
    (tmp_path / "cube.tif").write_bytes(b"II*\0")
    pinned = {}
    for text in ("II*\0first", "II*\0second"):
        (tmp_path / sidecar).write_text(text)
        pinned[text] = pin_prediction_input(tmp_path / "store", "run", tmp_path / "cube.tif", save=True)
    assert [path.with_name(sidecar).read_text() for path in pinned.values()] == list(pinned)
