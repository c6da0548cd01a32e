"""The parser for LIBSVM's command lines: single-dash flags with a fixed number of values, and file names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcval.batch.parallel.pool import Pool
from hpcval.engine.errors import InputError
from hpcval.engine.settings import Kind, Setting
from hpcval.engine.text import format_count

WEIGHT_FLAG_PATTERN = re.compile(r"-w([-+]?\d{1,10})")
OPTIONAL_VALUE = -1
"""The value count of a flag that takes one value or none."""


@dataclass(frozen=True)
class CommandLine:
    """A parsed command line."""

    flags: dict[str, list[str]]
    """The values of each given flag. If a flag is repeated, the last occurrence applies."""
    class_weights: list[tuple[int, float]]
    """The label and weight of each `-wi`."""
    paths: list[Path]

    def get_number(
        self, flag: str, default: Any, value_index: int = 0, kind: Kind = "real", **bounds: Any
    ) -> Any:
        """Return a value of `flag`, or `default` if it is absent. `bounds` are keywords of `Setting`."""
        if flag not in self.flags:
            return default
        return parse_number(Setting(flag, kind, "", **bounds), self.flags[flag][value_index])

    def get_choice[T](self, flag: str, choices: Sequence[T], default: T) -> T:
        """Return the item of `choices` that the value of `flag` indexes, or `default` if it is absent."""
        index: int | None = self.get_number(flag, None, kind="integer", minimum=0, maximum=len(choices) - 1)
        return default if index is None else choices[index]

    def get_boolean(self, flag: str, default: bool = False) -> bool:
        """Return the value of a flag that takes 0 or 1."""
        return self.get_choice(flag, (False, True), default)

    def get_path(self, flag: str) -> Path | None:
        """Return the value of `flag` as a path, or None if it is absent."""
        return Path(self.flags[flag][0]) if flag in self.flags else None


def parse_number(setting: Setting, text: str) -> Any:
    """Return `text` as a number that is valid for `setting`, whose name prefixes any error."""
    try:
        return setting.validate_value(float(text))
    except InputError as error:
        raise InputError(f"{setting.name}: {error}") from None
    except ValueError:
        raise InputError(f"{setting.name}: {text!r} is not a number; write one such as 2 or 0.5") from None


def parse_command_line(args: Sequence[str], value_counts: Mapping[str, int], path_usage: str) -> CommandLine:
    """Parse `args`.

    `value_counts` maps each flag to its number of values; the key "-wi" covers all class weights.
    `path_usage` names the file arguments, with the optional ones in brackets.
    """
    command_line = CommandLine({}, [], [])
    remaining = list(args)
    while remaining:
        argument = remaining.pop(0)
        if not argument.startswith("-"):
            command_line.paths.append(Path(argument))
            continue
        weight_match = WEIGHT_FLAG_PATTERN.fullmatch(argument)
        value_count = None if argument == "-wi" else value_counts.get("-wi" if weight_match else argument)
        if value_count is None:
            raise InputError(
                f"{argument!r} is not an option; choose from {', '.join(value_counts)}, or see --help"
            )
        if value_count == OPTIONAL_VALUE:
            value_count = 1 if _has_optional_value(argument, remaining) else 0
        values, remaining = remaining[:value_count], remaining[value_count:]
        if len(values) < value_count:
            raise InputError(f"{argument} requires {format_count(value_count, 'value')}; see --help")
        if weight_match:
            weight = parse_number(Setting(argument, "real", "", minimum=0), values[0])
            command_line.class_weights.append((int(weight_match[1]), weight))
        else:
            command_line.flags[argument] = values
    max_path_count = len(path_usage.split())
    if not max_path_count - path_usage.count("[") <= len(command_line.paths) <= max_path_count:
        given_paths = " ".join(map(str, command_line.paths)) or "none"
        raise InputError(f"expected the file names {path_usage}; got {given_paths}. See --help")
    return command_line


def apply_resource_flags(pool: Pool, command_line: CommandLine) -> None:
    """Apply --threads, and -m, which limits each process's kernel cache. Neither changes a result."""
    pool.set_limits(command_line.get_number("--threads", None, kind="integer", minimum=1, maximum=4096), None)
    if cache_megabytes := command_line.get_number("-m", None, above=0, maximum=2**40):
        pool.limit_process_memory(int(cache_megabytes * 2**20))


def _has_optional_value(flag: str, remaining: Sequence[str]) -> bool:
    """A bare `-q` is LIBSVM's quiet mode, and `-q 512` piSVM's working set size. `-resume` takes a path."""
    if len(remaining) < 2 or remaining[0].startswith("-"):
        return False
    if flag == "-q":
        return remaining[0].isdigit() and (len(remaining) > 2 or not Path(remaining[0]).is_file())
    return True
