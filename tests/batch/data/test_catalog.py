import json
import sys

import pytest

from hpcval.batch.config.data_section import DataSection
from hpcval.batch.data import catalog, readers
from hpcval.batch.data.catalog import open_dataset
from hpcval.batch.data.features import build_feature_rows
from hpcval.batch.data.loading import import_dataset, load_dataset
from hpcval.batch.data.preview import preview_data
from hpcval.batch.data.schema import Schema
from hpcval.engine.errors import InputError
from tests.batch.data.sample_scenes import LABEL_MAP, PROFILE, load_scene

TABLE = "a,colour,kind\n1,red,u\n2,blue,v\n,red,u\n4,blue,v\n"


def test_file_is_parsed_once(workspace, monkeypatch):
    first = workspace.load_training(TABLE, target="kind")
    monkeypatch.delattr(readers, "read_training_dataset")
    again = workspace.load_training(TABLE, path="renamed", target="kind", task_hint="classification")
    assert (again.key, again.notes, again.schema) == (first.key, first.notes, first.schema)
    assert open_dataset(workspace.store, first.key).with_content_key().key == first.key
    assert Schema.from_record(json.loads(json.dumps(first.schema.to_record()))) == first.schema


def test_key_depends_only_on_content(workspace):
    key = workspace.load_training(TABLE, target="kind").key
    titled = workspace.load_training("Title\n" + TABLE.replace(",", ";"), target="kind")
    assert titled.key == key
    assert "starts at line 2" in workspace.load_training(target="kind").notes[0]
    changed = [TABLE.replace("4", "5"), TABLE.replace("red", "rot"), TABLE.replace("v", "w")]
    keys = [workspace.load_training(content, target="kind").key for content in changed]
    keys += [
        workspace.load_training(TABLE, target="kind", **extra).key
        for extra in ({"ignore": ["a"]}, {"groups": "colour"})
    ]
    assert len({key, *keys}) == 6


def test_imported_dataset_is_loaded_by_name(workspace):
    workspace.write_file("a", TABLE)
    first = import_dataset(DataSection(path="a", target="kind"), workspace.directory, workspace.store, "mine")
    other = DataSection(path="a", target="colour")
    with pytest.raises(InputError, match="already named 'mine'"):
        import_dataset(other, workspace.directory, workspace.store, "mine")
    with pytest.raises(InputError, match="not a valid dataset name"):
        import_dataset(other, workspace.directory, workspace.store, "../mine")
    (workspace.directory / "a").unlink()
    assert load_dataset(DataSection(name="mine"), workspace.directory, workspace.store).key == first.key
    with pytest.raises(InputError, match="did you mean 'mine'"):
        load_dataset(DataSection(name="mien"), workspace.directory, workspace.store)


def test_cube_is_removed_with_its_last_dataset(workspace):
    first, second = load_scene(workspace), load_scene(workspace, label_map=LABEL_MAP[::-1])
    catalog.remove_dataset(workspace.store, first.key[:8], {})
    build_feature_rows(second, PROFILE, workspace.store)
    catalog.remove_dataset(workspace.store, second.key, {})
    assert not list(workspace.store.rglob("*.h5"))


def test_preview_reports_the_missing_key(workspace):
    table = preview_data(workspace.write_file("a", TABLE.replace("4", "four")))
    assert (table.missing_key, table.summary) == ("target", "4 rows, 3 columns")
    assert [column[:3] for column in table.columns] == [
        ("a", "mixed", 1),
        ("colour", "text", 0),
        ("kind", "text", 0),
    ]
    assert (
        preview_data(workspace.write_file("b", "".join(f"{n} 1:1\n" for n in range(30)))).missing_key
        == "task"
    )
    assert preview_data(load_scene(workspace)).classes == (("3", 60), ("7", 60), ("12", 30))
    assert preview_data(workspace.directory / "cube.tif").summary == "12 x 15 pixels, 4 bands"


def test_missing_file_or_library_is_named(workspace, monkeypatch):
    load_scene(workspace)
    with pytest.raises(InputError, match=r"no such file; did you mean 'cube.tif'"):
        workspace.load_training(path="cube.tiff")
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with pytest.raises(InputError, match=r"pip install 'hpcval\[scenes\]'"):
        workspace.load_training(path="cube.tif", labels="gt.tif", no_data=0)


@pytest.mark.slow
def test_data_command_shows_imports_lists_and_removes(workspace, hpcval):
    def run_command(*arguments, status=0):
        result = hpcval(*arguments, status=status, cwd=workspace.directory)
        return result.stdout + result.stderr

    workspace.write_file("my table.csv", TABLE.replace("red", "[bold]\x1b[2J"))
    output = run_command("data", "show", "my table.csv")
    assert "[bold]\\x1b[2J" in output
    assert "set `target`" in output
    assert not (workspace.directory / "hpcval-store").exists()
    assert "4 rows, 1 feature, 2 classes" in run_command(
        "data", "import", "my table.csv", "--target", "-1", "--set", "ignore=[2]"
    )
    run_command("data", "import", "my table.csv", "--target", "colour", "--name", "spare")
    workspace.write_file(
        "run.toml", '[data]\nname = "my-table"\n[validation]\nfolds = 2\n[[model]]\nfamily = "constant"\n'
    )
    run_command("batch", "run.toml")
    assert "the results of run need dataset 'my-table'" in run_command("data", "remove", "my-table", status=2)
    run_command("data", "remove", "spare")
    lines = run_command("data", "list").splitlines()
    assert [len(lines), lines[1].split()[0], lines[1].split()[-1]] == [2, "my-table", "run"]
