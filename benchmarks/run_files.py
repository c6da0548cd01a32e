"""Run-file fragments that several benchmarks use."""

from pathlib import Path

from benchmarks.paths import SCENE_CUBE_PATH, SCENE_LABELS_PATH

STANDARD_GRID = 'family = "svm"\nC = { log2 = [-5, 15, 2] }\ngamma = { log2 = [-15, 3, 2] }'
SINGLE_FOLD = '[validation]\nscheme = "holdout"\nfraction = 0.1\n'
NO_SCALING = '[preprocess]\nscale = "none"\n'


def format_run_file(data_path: Path, extra_toml: str = "", model_toml: str = STANDARD_GRID) -> str:
    """Return the text of a run file. `extra_toml` continues [data], and may start other sections."""
    return f'[data]\npath = "{data_path}"\n{extra_toml}\n[[model]]\n{model_toml}\n'


def format_scene_run_file() -> str:
    """Return the text of a run file for the standard grid on Indian Pines, with random sampling."""
    return format_run_file(
        SCENE_CUBE_PATH, f'labels = "{SCENE_LABELS_PATH}"\n[validation]\nsampling = "random"'
    )
