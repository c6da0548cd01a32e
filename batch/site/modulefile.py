"""Generating the modulefile of an installation."""

import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from jinja2 import Template

from hpcval.batch.jobs.slurm.defaults import SITE_VARIABLE, read_defaults
from hpcval.batch.libsvm.wrapper_scripts import write_wrapper_scripts
from hpcval.engine.errors import InputError
from hpcval.version import VERSION

EXPORTED_PROGRAMS = ("hpcval", "mpiexec")
"""An installation has an mpiexec only if it has an MPI wheel, whose ranks no other mpiexec can start."""


def render_modulefile(
    directories: Sequence[str], modules: Sequence[str], variables: Mapping[str, str]
) -> str:
    """Fill in the template. `directories`, `modules` and the values of `variables` must be Tcl words."""
    source = (files("hpcval.batch.site") / "modulefile.j2").read_text(encoding="utf-8")
    template = Template(source, trim_blocks=True, keep_trailing_newline=True)
    return str(
        template.render(version=VERSION, directories=directories, modules=modules, variables=variables)
    )


def prepare_modulefile(
    prefix: Path | None,
    site_file: Path | None,
    modules: Sequence[str],
    mpi_library: Path | None,
    with_old_names: bool,
) -> str:
    """Write the wrapper scripts of the installation at `prefix`, and return the text of its modulefile.

    The module puts the wrappers on the PATH, because `prefix/bin` would shadow the user's python and pip.
    """
    prefix = (prefix or Path(sys.prefix)).absolute()
    if not (prefix / "bin" / "hpcval").is_file():
        raise InputError(f"{prefix}: has no bin/hpcval; set --prefix to the environment that contains hpcval")
    if set(str(prefix)) & set(':"\\'):
        raise InputError(
            f"{prefix}: Lmod cannot put a colon, quote or backslash on the PATH; install elsewhere"
        )
    if with_old_names and prefix.resolve() != Path(sys.prefix).resolve():
        raise InputError(
            f"--old-names writes wrappers for the running installation; run {prefix}/bin/hpcval instead"
        )
    if mpi_library and not mpi_library.is_file():
        raise InputError(f"{mpi_library}: there is no such library; set --libmpi to the site's libmpi.so.N")
    if site_file:
        read_defaults(site_file)
    directories = [_write_wrapper_scripts(prefix)]
    if with_old_names:
        directories.append(write_wrapper_scripts(prefix / "libexec" / "hpcval-old-names")[0].parent)
    path_by_variable = {SITE_VARIABLE: site_file, "MPI4PY_LIBMPI": mpi_library}
    variables = {name: _quote_tcl(path.absolute()) for name, path in path_by_variable.items() if path}
    return render_modulefile([*map(_quote_tcl, directories)], [*map(_quote_tcl, modules)], variables)


def install_modulefile(text: str, modules_directory: Path) -> Path:
    path = modules_directory / "hpcval" / VERSION
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def _quote_tcl(value: Path | str) -> str:
    text = str(value)
    if not text.isprintable():
        raise InputError(f"{text!r} contains a control character, which a modulefile cannot hold; rename it")
    return '"' + re.sub(r'[\\"$\[\]{}]', r"\\\g<0>", text) + '"'


def _write_wrapper_scripts(prefix: Path) -> Path:
    """Write one wrapper per exported program, and return their directory."""
    directory = prefix / "libexec" / "hpcval"
    directory.mkdir(parents=True, exist_ok=True)
    for name in EXPORTED_PROGRAMS:
        program, wrapper = prefix / "bin" / name, directory / name
        script = f'#!/bin/sh\nexec {shlex.quote(str(program))} "$@"\n'
        if not program.exists():
            wrapper.unlink(missing_ok=True)
        elif not wrapper.exists() or wrapper.read_text(encoding="utf-8") != script:
            wrapper.write_text(script, encoding="utf-8")
            wrapper.chmod(0o755)
    return directory
