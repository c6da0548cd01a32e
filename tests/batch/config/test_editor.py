"""Editing a run file changes only the named key and preserves every comment."""

import random
import re
import tomllib

import pytest

from hpcval.batch.config.editor import ConcurrentEditError, RunFileEditor

COMMENTED_RUN_FILE = """\
# top
seed = 1   # the seed
select = { rule = "best", metric = "error" }  # inline
search.race = true  # dotted

[data]  # the data
path = "a # b"  # after a hash
features = [
  "x",  # first
  "y",
]

# before the test
[test]
fraction = 0.2 # held out
# before the models

[[model]] # one
family = "svm"
C = { log2 = [1, 3, 1] }  # cost
[model.preprocess] # per model
scale = "none"

# between
[[model]]
family = "linear" # last"""
KEYS = [
    ("seed",),
    ("store",),
    ("select", "rule"),
    ("search", "race"),
    ("search", "method"),
    ("data", "path"),
    ("data", "features"),
    ("test", "fraction"),
    ("slurm", "time"),
    ("study", "capacity"),
    ("model", 0, "C"),
    ("model", 0, "gamma"),
    ("model", 0, "preprocess", "scale"),
]
VALUES = [1, 0.5, True, 'a "b"\n', [1, 2], {"log2": [-1, 1, 2]}, {}]


def find_comments(text):
    return sorted(re.findall(r'#[^"\n]*$', text, re.MULTILINE))


def remove_empty_tables(content):
    if isinstance(content, list):
        return list(map(remove_empty_tables, content))
    if not isinstance(content, dict):
        return content
    return {
        key: pruned_value
        for key, value in content.items()
        if (pruned_value := remove_empty_tables(value)) != {}
    }


@pytest.mark.parametrize("seed", range(20))
def test_random_edits_match_edits_of_a_dictionary(seed, tmp_path):
    rng = random.Random(seed)
    editor, expected = RunFileEditor(tmp_path, COMMENTED_RUN_FILE, ""), tomllib.loads(COMMENTED_RUN_FILE)
    for _ in range(8):
        key, table = rng.choice(KEYS), expected
        for part in key[:-1]:
            table = table[part] if isinstance(part, int) else table.setdefault(part, {})
        if rng.random() < 0.6:
            table[key[-1]] = value = rng.choice(VALUES)
            editor.set(key, value)
        else:
            table.pop(key[-1], None)
            editor.remove(key)
        assert remove_empty_tables(editor.content) == remove_empty_tables(expected), editor.text
    assert find_comments(editor.text) == find_comments(COMMENTED_RUN_FILE)


@pytest.mark.parametrize("key", [("test",), ("model", 0), ("model", 1), ("data",), ("select",), ("search",)])
def test_removing_a_table_preserves_its_comments(key, tmp_path):
    editor, expected = (
        RunFileEditor(tmp_path, COMMENTED_RUN_FILE, "").remove(key),
        tomllib.loads(COMMENTED_RUN_FILE),
    )
    del (expected["model"] if key[0] == "model" else expected)[key[-1]]
    assert editor.content == expected and find_comments(editor.text) == find_comments(COMMENTED_RUN_FILE)


@pytest.mark.parametrize("text", [COMMENTED_RUN_FILE, "", 'model = [{ family = "svm" }]'])
def test_add_model_appends(text, tmp_path):
    expected = [*tomllib.loads(text).get("model", []), model := {"family": "tree", "depth": [1, 2]}]
    assert RunFileEditor(tmp_path, text, "").add_model(model).content["model"] == expected


def test_save_preserves_symlinks_and_permissions_and_detects_concurrent_edits(tmp_path):
    target, link = tmp_path / "target.toml", tmp_path / "link.toml"
    target.write_text("seed = 1\n")
    target.chmod(0o640)
    link.symlink_to(target)
    first, second = RunFileEditor.open(link).set(("seed",), 2), RunFileEditor.open(link).set(("seed",), 3)
    first.save()
    with pytest.raises(ConcurrentEditError):
        second.save()
    assert link.is_symlink() and target.read_text() == "seed = 2\n" and target.stat().st_mode & 0o777 == 0o640
