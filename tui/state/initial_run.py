"""Create the first run file for a dataset."""

from pathlib import Path
from typing import Any

from hpcval.batch.common.paths import DEFAULT_STORE_NAME
from hpcval.batch.config.data_section import DataSection
from hpcval.batch.config.section_validation import validate_section
from hpcval.batch.planner.initial_run_file import format_initial_run_file, load_dataset_with_roles
from hpcval.tui.state.run_files import create_run_file


def parse_data_config(data_config: dict[str, Any]) -> DataSection:
    return validate_section(DataSection, data_config, Path("[data]"))


def create_initial_run(directory: Path, name: str, data_config: dict[str, Any]) -> Path:
    """Write `directory/name.toml` as `hpcval init` does, with the given [data] table. Return its path.

    The dataset is cached in the store first, so that validating each later edit does not parse it again.
    """
    section, store = parse_data_config(data_config), directory / DEFAULT_STORE_NAME
    dataset, roles = load_dataset_with_roles(section, directory, store, save=True)
    return create_run_file(directory, name, format_initial_run_file(data_config | roles, dataset))
