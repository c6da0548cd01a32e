"""The base class of every table of the run file."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Fields are the table's keys; the docstring under each is its help in forms and in the reference.

    A validator that raises ValueError is shown with the file and the table's name.
    """

    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )
