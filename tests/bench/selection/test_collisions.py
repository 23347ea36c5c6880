"""Custom data sets that would share a name in one results directory."""

import shutil
from pathlib import Path

import pytest

from bench.selection.collisions import list_stored_columns
from bench.selection.comparison import build_comparison, merge_with_stored
from bench.selection.custom_data import prepare_column
from bench.selection.study_file import read_study_file
from bench.store.directory import ResultsDirectory
from bench.store.merge import merge_directories
from bench.store.studies import load_stored_studies, save_study
from datamodules.cache import get_cache_path
from datamodules.common.errors import InputError
from datamodules.custom import loading
from datamodules.custom.options import FileOptions
from models.catalog import MODELS


@pytest.fixture(autouse=True)
def read_in_process(monkeypatch):
    monkeypatch.setattr("bench.selection.custom_data._prepare_in_worker", loading.prepare_file)


def compare(directory, path, **options):
    """Store the study of `bench compare`, and return it as it is loaded again."""
    columns = list_stored_columns(directory)
    prepared = prepare_column(FileOptions(path, **options), other_columns=columns)
    save_study(
        merge_with_stored(build_comparison(prepared, [MODELS["gcn"]], {}), directory), directory
    )
    (study,) = load_stored_studies(directory)
    assert len({run.id for run in study.list_runs()}) == 2 * sum(
        len(column.list_seeds()) for column in study.columns
    )
    labels = {column.label for column in study.columns}
    assert len(labels) == len(study.columns) == len(study.reader_messages)
    return study


def copy_without_last_row(path, target):
    target.parent.mkdir(exist_ok=True)
    target.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    return target


def test_edge_tables_and_direction_get_separate_columns(directory, network_files):
    nodes, edges = network_files
    fewer_edges = copy_without_last_row(edges, edges.with_name("fewer.csv"))
    cases = [{"edges": edges}, {"edges": fewer_edges}, {"edges": edges, "directed": True}]
    study = [compare(directory, nodes, **options) for options in cases][-1]

    suffixes = [column.label.partition("(random)")[2] for column in study.columns]
    assert suffixes == ["", ", edges=fewer.csv", ", directed=true"]
    assert all(get_cache_path(c.dataset, c.split).exists() for c in study.columns)
    for options in reversed(cases):
        assert compare(directory, nodes, **options).columns == study.columns


def test_study_file_with_two_edge_tables(tmp_path, network_files):
    copy_without_last_row(network_files[1], tmp_path / "fewer.csv")
    datasets = (f'{{ file = "nodes.csv", edges = "{name}.csv" }}' for name in ("edges", "fewer"))
    (path := tmp_path / "s.toml").write_text(f'models = ["gcn"]\ndatasets = [{",".join(datasets)}]')
    assert len({run.id for run in read_study_file(path).list_runs()}) == 10


@pytest.mark.parametrize("name", ["other/solubility.csv", "Solubility!.csv", "solubility.txt"])
def test_files_with_equal_slugs_get_separate_columns(directory, molecule_file, name):
    compare(directory, molecule_file)
    other = copy_without_last_row(molecule_file, molecule_file.parent / name)
    assert len(compare(directory, other).columns) == 2


def test_edited_or_copied_file_keeps_its_column(directory, molecule_file, tmp_path):
    (before,) = compare(directory, molecule_file).columns
    copy_without_last_row(molecule_file, molecule_file)
    (edited,) = compare(directory, molecule_file).columns
    (tmp_path / "copy").mkdir()
    (copied,) = compare(directory, Path(shutil.copy(molecule_file, tmp_path / "copy"))).columns
    assert before.data_id == edited.data_id == copied.data_id
    assert before.dataset.options != edited.dataset.options == copied.dataset.options


def test_merge_rejects_different_data_with_one_name(tmp_path, molecule_file):
    first, second, target = (ResultsDirectory(tmp_path / name) for name in "abc")
    compare(first, molecule_file)
    compare(second, copy_without_last_row(molecule_file, molecule_file))
    with pytest.raises(InputError, match="different data under the name 'solubility-y'"):
        merge_directories([first, second], target)
    assert not target.path.exists()


def test_compare_after_merge(tmp_path, molecule_file):
    first, second, target = (ResultsDirectory(tmp_path / name) for name in "abc")
    compare(first, molecule_file)
    compare(second, copy_without_last_row(molecule_file, tmp_path / "second.csv"))
    merge_directories([first, second], target)
    assert len(compare(target, molecule_file).columns) == 2


def test_edited_copy_does_not_replace_runs_of_original(directory, molecule_file, tmp_path):
    (original,) = compare(directory, molecule_file).columns
    (tmp_path / "copy").mkdir()
    compare(directory, copy := Path(shutil.copy(molecule_file, tmp_path / "copy")))
    first, second = compare(directory, copy_without_last_row(copy, copy)).columns
    assert first == original and second.source["path"] == str(copy)


def test_edge_tables_with_one_file_name_get_distinct_labels(directory, network_files, tmp_path):
    nodes, edges = network_files
    for name in ("e.csv", "first/edges.csv", "second/edges.csv"):
        edges = copy_without_last_row(edges, tmp_path / name)
        study = compare(directory, nodes, edges=edges)
    assert study.columns[2].label.endswith("second/edges.csv")


def test_file_keeps_its_stored_default_split(directory, molecule_file, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(loading, "MAX_KFOLD_MOLECULES", 0)
        patch.setattr("bench.selection.custom_data._prepare_cached", loading.prepare_file)
        compare(directory, molecule_file)
    assert [column.split for column in compare(directory, molecule_file).columns] == ["random"]
    study = compare(directory, molecule_file, split="kfold")
    assert [column.split for column in study.columns] == ["random", "kfold"]
