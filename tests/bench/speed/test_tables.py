from dataclasses import replace

import pytest

from bench.core.study import Column, Row, Study
from bench.speed import tables
from bench.speed.cases import Case
from bench.speed.results import (
    CaseResult,
    EpochCost,
    EpochTiming,
    GrowthResult,
    PreparationTiming,
    RunEstimate,
)
from datamodules import DATASETS
from models import MODELS


def make_case_result(case, **baseline_seconds):
    timing = EpochTiming(
        suite_seconds=0.002,
        baseline_seconds=baseline_seconds,
        matmul_seconds=0.0005,
        output_difference=3e-6,
        device_name="Test CPU",
    )
    return CaseResult(case, timing, suite_megabytes=300, example_megabytes=400)


CASE_RESULTS = [
    make_case_result(Case("gcn", "cora", 20, 2.5), example=0.064, tuned=0.008, compiled=0.004),
    make_case_result(Case("gat", "cora", 10, 2), example=0.016, tuned=0.006, compiled=0.009),
    make_case_result(Case("rwnn", "proteins", 2), example=0.005),
]


def test_models_table_rows():
    assert tables.build_models_table(CASE_RESULTS, "cpu").rows == [
        ["GCN, Cora", "2.0", "32.0× (20)", "2.0× (2.5, missed) c", "4.0×", "300 / 400"],
        ["GAT, Cora", "2.0", "8.0× (10, missed)", "3.0× (2)", "4.0×", "300 / 400"],
        ["RWNN, PROTEINS", "2.0", "2.5× (2)", "", "4.0×", "300 / 400"],
        ["Geometric mean, PyG's models", "", "16.0× (10)", "2.4× (3, missed)", "", ""],
    ]


def test_models_table_csv_columns():
    expected = {
        "model": "gcn",
        "dataset": "cora",
        "hardware": "Test CPU",
        "ours_ms": 2,
        "example_ms": 64,
        "tuned_ms": 8,
        "compiled_ms": 4,
        "over_example": 32,
        "over_tuned": 2,
        "best_tuned": "compiled",
        "over_floor": 4,
        "difference": 3e-6,
        "ours_mb": 300,
        "example_mb": 400,
    }
    actual = tables.build_models_table(CASE_RESULTS, "cpu").data[0]
    assert list(actual) == list(expected)
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("device", "name", "clock"), [("cpu", "speed", "CPU"), ("cuda", "speed-gpu", "wall")]
)
def test_models_table_name_and_clock_follow_device(device, name, clock):
    table = tables.build_models_table(CASE_RESULTS, device)
    assert table.name == name
    assert table.notes[0].startswith(f"Test CPU: median {clock} time")


def test_growth_table():
    result = GrowthResult("gcn", "cora", EpochCost(0.004, 80), EpochCost(0.03, 400))
    table = tables.build_growth_table([result, replace(result, dataset="tox21")], factor=10)
    assert table.rows == [
        ["GCN", label, "4 to 30 (7.5×)", "80 to 400 (5.0×)"]
        for label in ("generated graph", "Tox21")
    ]
    assert table.data[0] == dict(
        model="gcn", dataset="cora", ms=4, grown_ms=30, mb=80, grown_mb=400
    )


def test_preparation_table():
    table = tables.build_preparation_table(PreparationTiming(5, 0.1, 20), "Tox21")
    assert [row[1:] for row in table.rows] == [
        ["5.00", "4.0×"],
        ["0.10", "200.0×"],
        ["20.00", "1.0×"],
    ]


def test_matrix_table_counts_each_distinct_run_once():
    column = Column("Cora", DATASETS["cora"], "sparse", seed_count=3)
    rows = [Row("C", MODELS["egnn"]), Row("A", MODELS["egnn"], variants=({"form": "A"},))]
    estimates = [
        RunEstimate(column.list_runs(row, quick=False)[0], seconds)
        for row, seconds in zip(rows, (1800, 7200), strict=True)
    ]
    study = Study("first", "", rows, [column])
    table = tables.build_matrix_table(estimates, [study, replace(study, name="second")])
    assert table.rows == [["EGNN(A)", "3", "6.00"], ["EGNN(C)", "3", "1.50"], ["All", "6", "7.50"]]
    assert table.data[1] == dict(
        dataset="cora", split="sparse", model="egnn", variant="form=A", epochs=1000, seconds=7200
    )
