import pytest

from bench.core.keys import compute_run_key
from bench.core.matrix import STUDIES
from bench.selection.studies import select_studies
from bench.store.studies import load_studies, save_study
from datamodules.common.errors import InputError
from datamodules.common.source import LOADED_SOURCE

BUILT_IN_LABELS = [row.label for row in STUDIES["motifs"].rows]


def list_labels(study):
    return [row.label for row in study.rows]


def load_motif_study(directory):
    return next(study for study in load_studies(directory) if study.name == "motifs")


def save_custom_row(model_file, directory):
    """Add the model in `model_file` to the motif study, and return the filtered study."""
    selection = select_studies(["motifs"], ["motif-star"], [f"{model_file}:MyNet"], directory)
    (study_to_save,), (study,) = selection.studies_to_save, selection.studies
    save_study(study_to_save, directory)
    return study


def read_directory_tree(root):
    """Return the modification time and the content of everything under `root`."""
    return {
        path: (path.stat().st_mtime_ns, path.read_bytes() if path.is_file() else None)
        for path in root.rglob("*")
    }


@pytest.mark.parametrize("has_stored_study", [False, True])
def test_select_studies_writes_nothing(tmp_path, directory, model_file, has_stored_study):
    (study_file := tmp_path / "custom.toml").write_text('datasets = ["esol"]\nmodels = ["gcn"]')
    if has_stored_study:
        save_custom_row(model_file, directory)
    expected = read_directory_tree(tmp_path)
    selection = select_studies(["motifs", str(study_file)], [], [f"{model_file}:MyNet"], directory)
    assert [study.name for study in selection.studies_to_save] == ["motifs", "custom"]
    assert read_directory_tree(tmp_path) == expected


def test_custom_row_is_stored_once(directory, model_file):
    for _ in range(2):
        study = save_custom_row(model_file, directory)
        assert {run.model.name for run in study.list_runs()} == {"my-model-mynet"}
    assert list_labels(load_motif_study(directory)) == [*BUILT_IN_LABELS, "MyNet (my_model.py)"]


def test_stored_custom_row_is_not_selected_by_default(directory, model_file):
    save_custom_row(model_file, directory)
    selection = select_studies(["motifs"], [], [], directory)
    assert list(map(list_labels, selection.studies)) == [BUILT_IN_LABELS]
    assert selection.studies_to_save == []


def test_stored_custom_row_keeps_key_after_file_is_deleted(directory, model_file):
    run = next(save_custom_row(model_file, directory).list_runs())
    expected_key = compute_run_key(run, LOADED_SOURCE)
    model_file.unlink()
    study = load_motif_study(directory)
    assert list_labels(study) == [*BUILT_IN_LABELS, "MyNet (my_model.py)"]
    (stored_run,) = (each for each in study.list_runs() if each.id == run.id)
    assert compute_run_key(stored_run, LOADED_SOURCE) == expected_key


def test_select_studies_rejects_different_file_with_same_name(tmp_path, directory, model_file):
    save_custom_row(model_file, directory)
    (other_file := tmp_path / "other" / model_file.name).parent.mkdir()
    other_file.write_text(model_file.read_text().replace("relu", "tanh"))
    with pytest.raises(InputError, match="overwrite each other's results"):
        select_studies(["motifs"], [], [f"{other_file}:MyNet"], directory)


def test_custom_model_is_added_only_to_studies_that_compare_models(directory, model_file):
    selection = select_studies(list(STUDIES), [], [f"{model_file}:MyNet"], directory)
    studies = {study.name: study for study in selection.studies}
    assert {"overview", "citation", "molecules", "graphs", "forecast"} <= studies.keys()
    assert studies.keys().isdisjoint({"channels", "denoising", "order", "cost", "karate"})
    assert [measurement.name for measurement in studies["openvaccine"].measurements] == ["pooled"]
