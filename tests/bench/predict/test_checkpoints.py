import shutil

import pytest
from safetensors.numpy import load_file, save_file

from bench.predict.checkpoints import CheckpointFilter, select_best_checkpoints, select_checkpoints
from bench.store.checkpoints import METADATA_KEY
from bench.store.directory import ResultsDirectory
from datamodules.common.errors import InputError

NO_FILTER = CheckpointFilter()


def test_select_best_uses_validation_scores_of_common_seeds(
    train_on_file, directory, molecule_file
):
    scores = {"gcn": [(1, 9), (3, 9), (50, 9)], "mlp": [(2, 0), (3, 0)], "constant": [(0, 0)] * 2}
    for model, scores_by_seed in scores.items():
        for seed, (val, test) in enumerate(scores_by_seed):
            _, record = train_on_file(molecule_file, model, seed)
            directory.write_record(record.model_copy(update={"scores": {"val": val, "test": test}}))
    checkpoints, messages = select_best_checkpoints(directory, NO_FILTER)
    assert [checkpoint.header.model for checkpoint in checkpoints] == ["gcn"] * 3
    assert "no model beat a constant" in messages[1]
    checkpoints, _ = select_best_checkpoints(directory, CheckpointFilter(model="MLP"))
    assert [checkpoint.header.model for checkpoint in checkpoints] == ["mlp"] * 2


def test_select_best_with_several_splits_requires_filter(train_on_file, directory, molecule_file):
    train_on_file(molecule_file)
    run, _ = train_on_file(molecule_file, split="scaffold")
    with pytest.raises(InputError, match=r"kfold, scaffold\. Choose with --split"):
        select_best_checkpoints(directory, NO_FILTER)
    (checkpoint,), _ = select_best_checkpoints(directory, CheckpointFilter(split="scaffold"))
    assert checkpoint.path == directory.get_weights_path(run.id)


def test_select_best_rejects_different_data_versions(train_on_file, directory, molecule_file):
    train_on_file(molecule_file, seed=0)
    molecule_file.write_text(molecule_file.read_text().replace(",100", ",200"))
    train_on_file(molecule_file, seed=1)
    with pytest.raises(InputError, match="different versions of the data"):
        select_best_checkpoints(directory, NO_FILTER)


def test_select_checkpoints_by_run_id_or_path(train_on_file, directory, molecule_file):
    run, _ = train_on_file(molecule_file)
    weights_path = directory.get_weights_path(run.id)
    sibling = ResultsDirectory(directory.path.with_name("sibling"))
    for name, default_directory in (
        (run.id, directory),
        (run.id, sibling),
        (weights_path, sibling),
        (directory.get_record_path(run.id), sibling),
    ):
        (checkpoint,), _ = select_checkpoints(str(name), default_directory, NO_FILTER)
        assert checkpoint.path == weights_path
    with pytest.raises(InputError, match="absent is not a results directory"):
        select_checkpoints("absent", directory, NO_FILTER)


@pytest.mark.parametrize("defect", ["is damaged", "belongs to a different run"])
def test_select_checkpoints_with_defective_weights(train_on_file, directory, molecule_file, defect):
    runs = [train_on_file(molecule_file, model)[0] for model in ("gcn", "mlp", "constant")]
    gcn_path, mlp_path, _ = (directory.get_weights_path(run.id) for run in runs)
    if defect == "is damaged":
        gcn_path.write_bytes(gcn_path.read_bytes()[:-8])
    else:
        shutil.copy(mlp_path, gcn_path)
    expected_message = f"{gcn_path.name} {defect}"

    (checkpoint,), messages = select_best_checkpoints(directory, NO_FILTER)
    assert checkpoint.path == mlp_path
    assert messages[0].startswith("Using mlp")
    assert expected_message in messages[1]
    for name, model in ((directory.path, "gcn"), (gcn_path, None), (runs[0].id, None)):
        with pytest.raises(InputError, match=expected_message):
            select_checkpoints(str(name), directory, CheckpointFilter(model=model))

    # The baseline does not replace a model whose weights are defective.
    mlp_path.unlink()
    with pytest.raises(InputError, match=expected_message):
        select_best_checkpoints(directory, NO_FILTER)


def test_select_checkpoints_rejects_other_file(directory, molecule_file):
    with pytest.raises(InputError, match="not a model that gnn-bench saved"):
        select_checkpoints(str(molecule_file), directory, NO_FILTER)


def test_select_checkpoints_rejects_later_format(train_on_file, directory, molecule_file):
    path = directory.get_weights_path(train_on_file(molecule_file)[0].id)
    save_file(load_file(path), path, {METADATA_KEY: '{"format": 99}'})
    with pytest.raises(InputError, match="later gnn-bench"):
        select_checkpoints(str(path), directory, NO_FILTER)
