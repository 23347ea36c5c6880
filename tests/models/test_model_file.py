"""What planning reads from a user's file: its base class, dependencies and settings."""

import pytest

from bench.core.keys import compute_run_key
from bench.core.run import Run
from bench.core.training import build_data_and_model
from bench.selection.models import resolve_model
from datamodules import DATASETS
from datamodules.common.errors import InputError
from datamodules.common.source import LOADED_SOURCE
from models import MODELS


@pytest.fixture
def parse_model(tmp_path):
    def write_and_resolve(source, **local_modules):
        for name, text in {"net": source, **local_modules}.items():
            (tmp_path / f"{name}.py").write_text(text)
        return resolve_model(f"{tmp_path}/net.py:Net")

    return write_and_resolve


@pytest.mark.parametrize(
    ("statement", "bases"),
    [
        ("from models import GCN", "GCN"),
        ("import models", "models.GCN"),
        ("import models", "models.gcn.GCN"),
        ("import models as zoo", "zoo.GCN"),
        ("import models.base", "models.GCN"),
        ("import models.gcn as g", "g.GCN"),
        ("from models import gcn", "gcn.GCN"),
        ("from models.gcn import *", "GCN"),
        ("import models\nBase = models.GCN", "Base"),
        ("import models\nclass Mixin: pass", "Mixin, models.GCN"),
        ("from models import GCN as Net", "Net"),
        ("import helper", "helper.Base"),
        ("from helper import *", "Base"),
    ],
)
def test_subclass_inherits_settings_under_any_import(parse_model, statement, bases):
    helper = "import models\nclass Base(models.GCN): pass"
    spec = parse_model(f"{statement}\nclass Net({bases}): pass", helper=helper)
    assert "models.gcn" in spec.import_paths and "models.gat" not in spec.import_paths
    tags = ("citation", "public")
    assert spec.resolve_settings(tags) == MODELS["gcn"].resolve_settings(tags)
    assert issubclass(spec.file.load_class(), MODELS["gcn"].load_class())


def test_library_class_with_name_of_built_in_model_inherits_nothing(parse_model):
    source = "import models.gcn\nfrom torch_geometric.nn import GCN\nclass Net(GCN): pass"
    assert parse_model(source).file.base == ""


def test_key_covers_presets_of_nested_built_in_model(parse_model, monkeypatch):
    source = "import models\nclass Net:\n  def __init__(self, info): self.gat = models.GAT(info)"
    run = Run(DATASETS["esol"], "random", parse_model(source))
    original_key = compute_run_key(run, LOADED_SOURCE)
    monkeypatch.setitem(MODELS["gcn"].presets, "*", {"bias": False})
    assert compute_run_key(run, LOADED_SOURCE) == original_key
    monkeypatch.setitem(MODELS["gat"].presets, "*", {"heads": 2})
    assert compute_run_key(run, LOADED_SOURCE) != original_key


@pytest.mark.parametrize(
    ("source", "is_iterative"),
    [
        ("from models import Forest\nclass Net(Forest): pass", False),
        ("import models\nclass Net(models.Forest): pass", False),
        ("from models.base import FittedModel\nclass Net(FittedModel): pass", False),
        ("from models import base\nclass A(base.FittedModel): pass\nclass Net(A): pass", False),
        ("from models.base import FittedModel, GraphModel\nclass Net(GraphModel): pass", True),
    ],
)
def test_subclass_of_fitted_model_is_not_iterative(parse_model, source, is_iterative):
    assert parse_model(source).is_iterative == is_iterative


@pytest.mark.parametrize(
    "source",
    [
        "class Net:\n  def __init__(self, info, lr=0.01, *, epochs=15, class_weights=None): pass",
        "LR = 0.01\nclass Net:\n  def __init__(self, info, lr=LR, epochs=15): pass",
        "class Base:\n  def __init__(self, info, lr=0.01, epochs=3): pass\n"
        "class Net(Base):\n  def __init__(self, info, epochs=15, **options): pass",
        "def Net(info, lr=0.01, epochs=15): pass",
    ],
)
def test_constructor_defaults_are_training_settings(parse_model, source):
    spec, tags = parse_model(source), ("graphs",)
    settings = spec.resolve_settings(tags)
    assert (settings.lr, settings.epochs, settings.batch_size) == (0.01, 15, 64)
    assert spec.resolve_settings(tags, {"lr": "0.5"}).lr == 0.5
    spec.file.validate_defaults()


def test_setting_that_own_optimizer_ignores_is_refused(parse_model):
    spec = parse_model("class Net:\n  def configure_optimizers(self): pass")
    with pytest.raises(InputError, match="does not read `halve_lr_every`"):
        spec.resolve_settings((), {"halve_lr_every": 5})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import models\nclass Net(getattr(models, 'GCN')): pass", "from models.gcn import GCN"),
        (
            "from torch import nn\nclass Net(nn.Identity):\n"
            "  def __init__(self, info, lr=1 / 100): super().__init__()",
            "literal in net.py: lr=0.01",
        ),
        (
            "from torch import nn\nclass A(nn.Identity):\n"
            "  def configure_optimizers(self): pass\ndef Net(info): return A()",
            "not in a class definition",
        ),
    ],
)
def test_declaration_that_needs_execution_is_refused(parse_model, source, message):
    run = Run(DATASETS["motif-star"], "random", parse_model(source))
    _, model = build_data_and_model(run)
    with pytest.raises(InputError, match=message):
        run.model.validate_model(model)


CONSTRUCTOR = """
from torch import nn
class Net(nn.Identity):
    def __init__(self, info, {name}=SIZE):
        super().__init__()
        self.size = {name}
"""


@pytest.mark.parametrize(
    "source",
    [
        "DEBUG = False\nSIZE = 64\nif DEBUG:\n  SIZE = 4",
        "SIZE = 16\nSIZE *= 4",
        "SIZE = 4\nfor SIZE in [64]: pass",
        "SIZE = 4\nSIZE, OTHER = 64, 1",
        "SIZE = 4\ndef configure():\n  global SIZE\n  SIZE = 64\nconfigure()",
        "BASE = 16\nBASE *= 4\nSIZE = BASE",
        "from config import SIZE\nSIZE *= 16",
        "SIZE = 64\nif False:\n  from config import *",
    ],
)
def test_rebound_name_is_not_literal_default(parse_model, source):
    spec = parse_model(source + CONSTRUCTOR.format(name="hidden"), config="SIZE = 4")
    _, model = build_data_and_model(Run(DATASETS["motif-star"], "random", spec))
    spec.validate_model(model)
    assert (spec.file.defaults, model.net.size) == ({}, 64)


@pytest.mark.parametrize(
    ("source", "name", "expected"),
    [
        ("SIZE = 200\nif False:\n  SIZE = 2", "epochs", "epochs=200"),
        ("SIZE = [1]\nSIZE.append(2)", "hidden", r"hidden=\[1, 2\]"),
        ("SIZE = 2\nglobals().update(SIZE=200)", "epochs", "epochs=200"),
    ],
)
def test_default_that_differs_at_run_time_is_refused(parse_model, source, name, expected):
    with pytest.raises(InputError, match=f"literal in net.py: {expected}"):
        parse_model(source + CONSTRUCTOR.format(name=name)).file.validate_defaults()


def test_computed_default_of_inherited_setting_is_refused(parse_model):
    source = (
        "class Base:\n  def __init__(self, info, epochs=2 * 100): pass\n"
        "class Net(Base):\n  def __init__(self, info, **options): pass"
    )
    with pytest.raises(InputError, match="epochs=200"):
        parse_model(source).file.validate_defaults()


def test_constant_default_passes_validation(parse_model):
    source = "SIZE = (8, 4)\ndef build():\n  SIZE = 1" + CONSTRUCTOR.format(name="hidden")
    file = parse_model(source).file
    file.validate_defaults()
    assert file.defaults == {"hidden": [8, 4]}
