"""Edit a run file in place. Everything that an edit does not name, including comments, is preserved."""

import hashlib
import re
import shutil
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, Self

import tomlkit
from tomlkit.items import AoT

from hpcval.batch.common.atomic_write import write_atomically
from hpcval.batch.config.errors import ConfigKey
from hpcval.batch.config.toml_files import parse_toml, read_text
from hpcval.engine.errors import InputError

_COMMENT = re.compile(r""" "(?:\\.|[^"\\])*" | '[^']*' | (\#.*) """, re.VERBOSE)
"""Also matches strings, without capturing them, so that a # inside one is skipped."""


class ConcurrentEditError(InputError):
    """Saving would overwrite a change that was made to the file after the editor opened it."""


def get_draft_path(path: Path) -> Path:
    """Return the file for unsaved edits. It is beside `path`, so that its relative paths stay valid."""
    return path.with_name(f".{path.name}.draft")


def format_toml_assignment(key: str, value: Any) -> str:
    return f"{tomlkit.key(key).as_string()} = {format_toml_value(value)}"


def format_toml_value(value: Any) -> str:
    """Return `value` as TOML, on one line."""
    if isinstance(value, Mapping):
        pairs = [format_toml_assignment(key, item) for key, item in value.items()]
        return f"{{ {', '.join(pairs)} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(format_toml_value, value))}]"
    return str(tomlkit.item(value).as_string())


@dataclass
class RunFileEditor:
    path: Path
    text: str
    base_stamp: str
    """Identifies the saved text that the edits are based on. It is the first line of the draft file."""
    _lock: threading.RLock = field(default_factory=threading.RLock, repr=False, compare=False)

    @classmethod
    def open(cls, path: Path) -> Self:
        """Open the saved file, or an empty text if `path` does not exist."""
        text = _read_saved_text(path)
        return cls(path, text, _compute_stamp(text))

    @classmethod
    def resume(cls, path: Path) -> Self:
        """Open the draft of `path` if there is one, and otherwise the saved file."""
        if not get_draft_path(path).exists():
            return cls.open(path)
        base_stamp, _, text = read_text(get_draft_path(path)).partition("\n")
        return cls(path, text, base_stamp)

    @property
    def has_unsaved_changes(self) -> bool:
        return _compute_stamp(self.text) != self.base_stamp

    @property
    def content(self) -> dict[str, Any]:
        return parse_toml(self.text, self.path)

    def set(self, key: ConfigKey, value: Any) -> Self:
        """Set `key` to `value`, creating any missing tables."""
        with self._edit_document() as table:
            for depth, part in enumerate(key[:-1]):
                if isinstance(part, str) and part not in table:
                    table[part] = tomlkit.inline_table() if depth else tomlkit.table()
                table = table[part]
            table[key[-1]] = tomlkit.value(format_toml_value(value))
        return self

    def remove(self, key: ConfigKey) -> Self:
        """Remove the value or table at `key`, if it exists."""
        with suppress(LookupError), self._edit_document() as table:
            for part in key[:-1]:
                table = table[part]
            del table[key[-1]]
        return self

    def add_model(self, settings: Mapping[str, Any]) -> Self:
        with self._edit_document() as document:
            models = document.setdefault("model", tomlkit.aot())
            values = {name: tomlkit.value(format_toml_value(value)) for name, value in settings.items()}
            models.append(values if isinstance(models, AoT) else tomlkit.value(format_toml_value(settings)))
        self.text = re.sub(r"(?m)^([^#\n].*\n)(?=\[\[model\]\])", r"\1\n", self.text)
        return self

    @contextmanager
    def _edit_document(self) -> Iterator[Any]:
        old_text = self.text.removesuffix("\n") + "\n" if self.text else ""
        yield (document := tomlkit.parse(old_text))
        self.text = _restore_comments(old_text, tomlkit.dumps(document))

    def save_draft(self) -> None:
        """Write the edits to the draft file, for `resume`. The run file is not changed."""
        with self._lock:
            if self.has_unsaved_changes:
                _replace_file(get_draft_path(self.path), f"{self.base_stamp}\n{self.text}")
            else:
                self.discard_draft()

    def discard_draft(self) -> None:
        if get_draft_path(self.path).exists():
            get_draft_path(self.path).unlink()

    def save(self, overwrite: bool = False) -> None:
        """Write the run file. Without `overwrite`, raise ConcurrentEditError if it changed on disk."""
        with self._lock:
            text = self.text
            stamp = _compute_stamp(text)
            if not overwrite and _compute_stamp(_read_saved_text(self.path)) not in (self.base_stamp, stamp):
                raise ConcurrentEditError(f"{self.path}: has changed on disk since it was opened")
            _replace_file(self.path, text)
            self.base_stamp = stamp
            self.save_draft()


def _read_saved_text(path: Path) -> str:
    return read_text(path) if path.exists() else ""


def _compute_stamp(text: str) -> str:
    return f"# Unsaved edits to the text with SHA-256 {hashlib.sha256(text.encode()).hexdigest()}"


def _restore_comments(old_text: str, new_text: str) -> str:
    """Reinsert the comments that tomlkit drops with a removed or replaced value, at their old lines."""

    def find_comments(lines: list[str]) -> list[str]:
        return [comment for line in lines for comment in _COMMENT.findall(line) if comment]

    old_lines, new_lines = (text.splitlines(keepends=True) for text in (old_text, new_text))
    lost_counts = Counter(find_comments(old_lines)) - Counter(find_comments(new_lines))
    lines = []
    for tag, old_start, old_end, start, end in SequenceMatcher(None, old_lines, new_lines).get_opcodes():
        for comment in find_comments(old_lines[old_start:old_end]) if tag != "equal" else ():
            if lost_counts[comment] > 0:
                lines.append(f"{comment}\n")
                lost_counts[comment] -= 1
        lines += new_lines[start:end]
    return "".join(lines)


def _replace_file(path: Path, text: str) -> None:
    """Replace the file atomically, preserving its permissions and any symlink to it."""
    target = path.resolve()
    try:
        with write_atomically(target) as temporary:
            temporary.write_text(text, encoding="utf-8")
            if target.exists():
                target.open("a").close()  # A rename alone would replace a read-only file.
                shutil.copymode(target, temporary)
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written: {error.strerror}; check permissions and quota"
        ) from None
