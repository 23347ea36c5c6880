from dataclasses import replace

from bench.core.matrix import STUDIES
from bench.core.run import Run
from datamodules import DATASETS
from models import MODELS


def test_matrix_has_eighteen_studies():
    assert len(STUDIES) == 18


def test_overview_has_six_models_on_twelve_datasets():
    pairs = {(run.dataset.name, run.model.name) for run in STUDIES["overview"].list_runs()}
    assert len(pairs) == 6 * 12


def test_channel_rows_cover_all_channel_subsets_in_ten_folds():
    study = STUDIES["channels"]
    cells = [study.columns[0].list_runs(row, quick=False) for row in study.rows]
    assert all([run.seed for run in runs] == list(range(10)) for runs in cells)
    assert [len({run.variant for run in runs}) for runs in cells] == [1, 10, 10, 5, 1, 1]


def test_citation_claims_have_thirty_seeds():
    columns = [column for study in STUDIES.values() if study.claims for column in study.columns]
    assert {len(c.list_seeds()) for c in columns if "citation" in c.dataset.tags} == {30}


def test_run_shared_by_studies_has_one_id():
    run = Run(DATASETS["cora"], "sparse", MODELS["egcn"])
    assert replace(run, overrides={"keep": "0.96", "deletion": "similarity"}).id == run.id
    study_names = [
        name for name, study in STUDIES.items() if run.id in {each.id for each in study.list_runs()}
    ]
    assert study_names == ["overview", "citation", "citation-ablation", "denoising", "order"]
