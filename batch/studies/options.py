"""The options of each study, by the name of its command."""

from hpcval.batch.config.base_section import Section
from hpcval.batch.config.run_file import Run
from hpcval.batch.config.section_validation import get_subsections
from hpcval.batch.config.study_section import StudySection

STUDY_SECTIONS = {key.replace("_", "-"): section for key, section in get_subsections(StudySection).items()}


def get_requested_studies(run: Run) -> dict[str, Section]:
    """Return the options of the studies that the run file has a table for."""
    return {key.replace("_", "-"): options for key, options in run.config.study if options is not None}
