import json

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from datamodules import DATASETS, download, load
from datamodules.metrics import Score, compute_score
from datamodules.openvaccine import build_target_matrix
from datamodules.task import ACCURACY, AUC, MCRMSE

NAN = float("nan")


@pytest.mark.parametrize(
    ("logits", "labels"), [([98, 99, 100], [0, 1, 1]), ([1.2, 0.97, 1.7], [1, 0, 1])]
)
def test_auc_with_large_logits(logits, labels):
    predictions, y = torch.tensor([logits]).T.float(), torch.tensor([labels]).T.float()
    assert compute_score(AUC, predictions, y) == Score(1, 1)


@pytest.mark.parametrize("label", [1, 0, NAN])
def test_auc_skips_task_without_both_classes(label):
    y = torch.tensor([[0.0, label], [1, label], [1, label]])
    assert compute_score(AUC, torch.tensor([[0.0, 3], [1, 2], [2, 1]]), y) == Score(1, 1)


@pytest.mark.parametrize("seed", range(5))
def test_auc_with_ties_and_missing_labels(seed):
    rng = np.random.RandomState(seed)
    logits, y = rng.randint(5, size=(50, 3)) * 30.0, rng.choice([0, 1, NAN], (50, 3))
    expected = [
        roc_auc_score(y[label_mask, task], logits[label_mask, task])
        for task, label_mask in enumerate(~np.isnan(y.T))
    ]
    score = compute_score(AUC, torch.tensor(logits), torch.tensor(y))
    assert score.value == pytest.approx(np.mean(expected))


def test_accuracy_is_micro_averaged():
    predictions, y = torch.eye(2)[[0, 0, 0, 0]], torch.tensor([0, 0, 0, 1])
    assert compute_score(ACCURACY, predictions, y).value == 0.75


def test_mcrmse_averages_scored_columns():
    y = torch.tensor([[1.0, 9, 0], [7, 9, 0], [NAN, 9, 3]])
    score = compute_score(MCRMSE, torch.zeros(3, 3), y, (0, 2))
    assert score.value == pytest.approx((5 + 3**0.5) / 2)


def test_mcrmse_of_winning_openvaccine_submission(real_data):
    dataset, data = DATASETS["openvaccine"], load("openvaccine")
    *_, content = download.fetch_files("openvaccine", dataset.splits["kfold"], real_data).values()
    columns = json.loads(content)
    rnas = {
        f"id_{rna_id}": {name: column[row] for name, column in columns.items()}
        for row, rna_id in columns["id"].items()
    }
    private_ids = data.packed.extras["id"][data.subsets["private"]]
    predictions = np.vstack(
        [build_target_matrix(rnas[rna_id], dataset.options["targets"]) for rna_id in private_ids]
    )
    y = torch.cat([batch.y for batch in data.build_loader("private")])
    score = compute_score(MCRMSE, torch.tensor(predictions), y, data.info.scored)
    assert round(score.value, 5) == 0.34198
