import pytest

from bench.core.keys import compute_run_key
from bench.core.matrix import STUDIES
from bench.core.study import Claim
from bench.selection.study_file import read_study_file
from bench.store.directory import ResultsDirectory
from bench.store.merge import merge_directories
from bench.store.studies import load_studies, save_study
from datamodules.common.errors import InputError
from datamodules.common.source import LOADED_SOURCE
from tests.support.custom_files import format_molecule_table

MINIMAL_STUDY = 'datasets = ["esol"]\nmodels = ["gcn"]\n'
STUDY_WITH_SETTINGS = """\
datasets = ["ESOL"]
models = ["rf", "gcn", {name = "gcn", settings = {lr = 0.5}}]

[settings]
trees = 7
lr = 0.25
patience = "none"
"""


@pytest.fixture
def parse_study(tmp_path):
    def parse_text(text, file_name="custom.toml"):
        (path := tmp_path / file_name).write_text(text, encoding="utf-8")
        return read_study_file(path)

    return parse_text


def compute_run_keys(study):
    return [compute_run_key(run, LOADED_SOURCE) for run in study.list_runs()]


def test_seeds_select_folds_without_changing_fold_count(parse_study):
    runs = parse_study('seeds = 3\ndatasets = ["mutag"]\nmodels = ["gcn"]').list_runs()
    assert [(run.seed, run.dataset.repeats) for run in runs] == [(0, 10), (1, 10), (2, 10)]


def test_shared_settings_apply_to_models_that_have_them(parse_study):
    study = parse_study(STUDY_WITH_SETTINGS)
    forest, gcn, overridden_gcn = (run.settings for run in study.list_runs(seed_count=1))
    assert (forest.trees, gcn.lr, overridden_gcn.lr, gcn.patience) == (7, 0.25, 0.5, None)
    assert [row.label for row in study.rows] == ["RF", "GCN", "GCN, lr=0.5"]


def test_study_file_with_byte_order_mark(parse_study):
    assert parse_study(f"\ufeff{MINIMAL_STUDY}") == parse_study(MINIMAL_STUDY)


def test_stored_study_has_same_run_keys(parse_study, directory):
    save_study(study := parse_study(STUDY_WITH_SETTINGS), directory)
    assert compute_run_keys(load_studies(directory)[-1]) == compute_run_keys(study)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINIMAL_STUDY + "sedes = 3", "Did you mean 'seeds'"),
        (MINIMAL_STUDY + "seeds = 0", "key seeds=0.*greater than"),
        (MINIMAL_STUDY + "seeds = ", "Invalid value"),
        (MINIMAL_STUDY + "[settings]\nepoch = 3", "Did you mean 'epochs'"),
        (MINIMAL_STUDY + "[settings]\nlr = -1", "lr=-1"),
        ('models = ["gcn"]', "key datasets.*required"),
    ],
)
def test_study_file_with_invalid_key(parse_study, text, message):
    with pytest.raises(InputError, match=f"custom.toml: .*{message}"):
        parse_study(text)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('"esoll"', "Did you mean 'esol'"),
        ('{name = "esol", split = "time"}', "no split 'time'"),
        ('"esol", "esol"', "twice"),
        ('{file = "absent.csv"}', "no file"),
    ],
)
def test_study_file_with_invalid_dataset(parse_study, entry, message):
    with pytest.raises(InputError, match=f"custom.toml: .*{message}"):
        parse_study(MINIMAL_STUDY.replace('"esol"', entry))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('"mpn"', "Did you mean 'mpnn'"),
        ('"sage-gru"', "applies to none"),
        ('{name = "gcn", setting = {}}', "Did you mean 'settings'"),
        ('{name = "gcn", settings = {width = 3}}', "Did you mean 'widths'"),
        ("3", "valid string"),
    ],
)
def test_study_file_with_invalid_model(parse_study, entry, message):
    with pytest.raises(InputError, match=f"custom.toml: .*{message}"):
        parse_study(MINIMAL_STUDY.replace('"gcn"', entry))


def test_reserved_study_name_gets_prefix(parse_study):
    assert parse_study(MINIMAL_STUDY, "molecules.toml").name == "own-molecules"


def test_missing_key_declares_codes(parse_study, tmp_path, smiles):
    (tmp_path / "data.csv").write_text(format_molecule_table(smiles, y=[0, 1, -1, 0, 1, "ND"]))
    study = parse_study('models = ["rf"]\ndatasets = [{file = "data.csv", missing = [-1, "ND"]}]')
    assert study.columns[0].dataset.options["classes"] == ["0", "1"]


STUDY_WITH_CLAIMS = """\
datasets = ["cora", "esol", {name = "esol", split = "kfold"}]
models = ["gcn", "rf", {name = "gat", label = "Ours"}]
control = "gcn"

[[claims]]
model = "ours"

[[claims]]
model = "gat"
beats = ["GCN", "rf"]
text = "Ours is competitive"
above = -0.1

[[claims]]
model = "Ours"
datasets = "cora"
text = "Ours gains little"
below = 0.5
"""


def test_control_and_claims_survive_storage(parse_study, tmp_path):
    directory = ResultsDirectory(tmp_path / "results")
    save_study(parse_study(STUDY_WITH_CLAIMS), directory)
    study = load_studies(directory)[-1]
    cora, *esol = (column.label for column in study.columns)
    assert study.control == "GCN"
    assert study.claims == [
        Claim("Ours beats GCN", "custom", [("Ours", "GCN")], [cora, *esol]),
        Claim("Ours is competitive", "custom", [("Ours", "GCN"), ("Ours", "RF")], esol, -0.1),
        Claim("Ours gains little", "custom", [("Ours", "GCN")], [cora], below=0.5),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('control = "mlp"', "No row is 'mlp'.*RF; GCN; GCN, lr=0.5"),
        ('claims = [{model = "rf"}]', "needs `beats`, or the study a `control`"),
        ('claims = [{model = "rf", beats = "RF"}]', "with itself"),
        ('claims = [{model = "rf", beats = "GCN", above = 1, below = 0}]', "not less than"),
        ('claims = [{model = "rf", beats = "GCN", above = -1}]', "needs a `text`"),
        ('claims = [{model = "rf", beats = "GCN", datasets = "cora"}]', "data set 'cora'"),
        ('claims = [{model = "rf", beat = "GCN"}]', "beats"),
    ],
)
def test_invalid_control_or_claim(parse_study, text, message):
    with pytest.raises(InputError, match=message):
        parse_study(f"{text}\n{STUDY_WITH_SETTINGS}")


def test_merge_keeps_columns_with_one_label_and_their_claims(parse_study, make_fake_results):
    text = 'datasets = [{name = "esol", split = "%s", label = "ESOL"}]\nmodels = ["gcn", "rf"]\n'
    source, target = make_fake_results(), make_fake_results()
    claim = 'control = "rf"\nclaims = [{model = "gcn"}]'
    for results, study_text in ((source, text % "kfold" + claim), (target, text % "random")):
        save_study(study := parse_study(study_text), results.directory)
        results.add_studies([study])
    merge_directories([source.directory], target.directory)
    study = load_studies(target.directory)[-1]
    assert [column.label for column in study.columns] == ["ESOL", "ESOL (esol, kfold)"]
    assert (study.control, study.claims[0].columns) == ("RF", ["ESOL (esol, kfold)"])


def test_stored_study_with_name_of_newer_builtin_study_is_kept(parse_study, directory):
    study = parse_study(MINIMAL_STUDY, "node-baselines.toml")
    assert study.name == "own-node-baselines"
    save_study(study, directory)
    directory.get_study_path(study.name).rename(directory.get_study_path("node-baselines"))
    assert load_studies(directory) == [*STUDIES.values(), study]
    save_study(STUDIES["node-baselines"], directory)
    assert load_studies(directory)[len(STUDIES) :] == [study]
