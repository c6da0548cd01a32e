"""Each command gives its usual output on a store with one damaged file, or it names that file."""

import re
import shutil

import pytest

from hpcval.batch.store import hdf5
from tests.compatibility.command_line import run_command
from tests.runs import write_run

RUN_TEXT = '[test]\nfraction = 0.25\n[validation]\nfolds = 2\n[[model]]\nfamily = "svm"\nC = [0.1, 10]\n'
COMMANDS = (
    "results run.toml --format=csv",
    "predict run.toml data --threads=1",
    "report run.toml",
    "runs",
    "verify",
    "test run.toml --threads=1",
    "batch run.toml --threads=1",
    "results run.toml --format=csv",
    "remove run --yes",
)


def flip_bit(content):
    content[len(content) // 2] ^= 16


def zero_range(content):
    content[1024:3072] = bytes(2048)


def run_commands(path=None, content=b""):
    """Yield the output of each command without times and sizes, or its error.

    `content` is written to `path` before each command except the last `results`, since some repair it.
    """
    for index, command in enumerate(COMMANDS):
        if path and index != len(COMMANDS) - 2:
            path.write_bytes(content)
        hdf5.warn_of_damage.cache_clear()
        try:
            yield re.sub(r"[\d.]+ \w?B|[\d-]{10}[ T][\d:]+| +", " ", run_command(*command.split()))
        except AssertionError as error:
            yield error


@pytest.mark.slow
@pytest.mark.parametrize("damage", [flip_bit, zero_range])
def test_commands_give_the_same_output_or_name_the_damaged_file(tmp_path, monkeypatch, damage):
    template, directory = tmp_path / "template", tmp_path / "project"
    write_run(directory, RUN_TEXT)
    monkeypatch.chdir(directory)
    for command in ("batch", "test"):
        run_command(command, "run.toml", "--threads=1")
    shutil.copytree(directory, template)
    expected = list(run_commands())
    assert all(isinstance(output, str) for output in expected)
    for path in sorted(template.rglob("*.h5")):
        shutil.rmtree(directory)
        shutil.copytree(template, directory)
        content = bytearray(path.read_bytes())
        damage(content)
        monkeypatch.chdir(directory)
        outputs = list(run_commands(directory / path.relative_to(template), content))
        for command, output, expected_output in zip(COMMANDS, outputs, expected, strict=True):
            name = command.split()[0]
            if name in ("runs", "batch", "remove"):
                assert isinstance(output, str), (path, output)
            elif isinstance(output, AssertionError):
                assert re.search("damaged", str(output)) and (name == "verify" or path.name in str(output))
            else:
                assert name != "verify", path
                is_reported = path.parent.name == "ledger" and "damaged" in output
                assert output == expected_output or is_reported, (path, command)
        assert outputs[-2] == expected[0], path
