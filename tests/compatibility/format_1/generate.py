"""Generate `project.tar.xz`: a user's files and results, as commit 399d8e0 stored them.

    git worktree add CHECKOUT 399d8e0
    PYTHONPATH=CHECKOUT python tests/compatibility/format_1/generate.py

The script needs permission to create /srv/project, which it removes afterwards. On Python 3.15,
that commit needs an environment without PyTorch Geometric.

The archive is frozen. If a test of it fails, fix the code and do not generate the archive again.
Its `manifest.json` has these keys:

- `commands`: the commands that wrote `results/full`, with their exit codes.
- `revisions`: for each record and measurement there, the fingerprint of each of its code units.
- `predictions`: `predict` commands, with the rows that they wrote.
- `checkpoints`: for each Lightning checkpoint, its data, code units and predictions.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

from datamodules.fingerprint import SNAPSHOT
from generate_data import write_data_files

import datamodules
import models

FIXTURE_DIRECTORY = Path(__file__).resolve().parent
CHECKOUT = Path(datamodules.__file__).resolve().parents[1]
PROJECT_DIRECTORY = Path("/srv/project")
PATH_REPLACEMENTS = {
    str(CHECKOUT): "/srv/gnn-bench",
    sys.prefix: "/srv/venv",
    sys.base_prefix: "/srv/python",
}
"""For the tracebacks in logs."""

TRAINING = "--epochs 3 --set lr=0.02"
MOLECULES = f"molecules.csv --target y {TRAINING}"
GRAPHS = f"graphs {TRAINING}"
RNAS = f"rnas.json {TRAINING}"
NETWORK = f"nodes.csv --edges edges.csv --target label {TRAINING}"
MOTIFS = "motifs --quick --dataset motif-star"
MOLECULE_MODELS = (
    *("gcn", "gat", "mpnn", "egnn", "rwnn", "egcn", "mlp", "chebnet", "gin", "eignn", "weave"),
    *("rf", "strong", "custom_models.py:ModuleNet", "custom_models.py:GraphModelNet"),
    "gcn_subclass.py:ScaledLossGCN",
)
EDITED_MODEL_COMMAND = "train --dataset motif-star --model edited_model.py:ModuleNet --epochs 2"


def format_comparison(data, model_names, settings, seed_count=2):
    """Return a `compare` command. `settings` is a space-separated list of `KEY=VALUE`."""
    options = [f"--model {name}" for name in model_names]
    options += [f"--set {assignment}" for assignment in settings.split()]
    return f"compare {data} {' '.join(options)} --seeds {seed_count}"


COMMANDS = {
    "built-in-study": (f"run {MOTIFS} --model rwnn --model mlp --seeds 2", 0),
    "measurement": ("run datasets --dataset motif-star", 0),
    "custom-row": (f"run {MOTIFS} --model custom_models.py:ModuleNet --seeds 2", 0),
    "ddp": (
        "train --dataset motif-star --model gcn --epochs 2 --set widths=4 --devices cpu,cpu",
        0,
    ),
    "displaced-record": (EDITED_MODEL_COMMAND, 0),
    "compare-molecules": (
        format_comparison(
            MOLECULES,
            MOLECULE_MODELS,
            "widths=4,4 width=4 head=8 heads=2 pool_width=4 clusters=2 edge_width=4 "
            "hidden_graphs=2 gather_width=4 layers=2 trees=3",
        ),
        0,
    ),
    "compare-tu": (format_comparison(GRAPHS, ["gin", "egcn"], "widths=6,6 head=8"), 0),
    "compare-rna": (
        format_comparison(RNAS, ["sage-gru", "gcn"], "widths=4 width=4 embedding=2 layers=2"),
        0,
    ),
    "compare-network": (
        format_comparison(f"{NETWORK} --directed", ["egnn", "gat"], "widths=4 heads=2"),
        0,
    ),
    "toml-study": ("run study.toml", 1),
    "tuned-study": (
        "tune motifs --quick --dataset motif-ladder --model mlp --trials 3 --seeds 2",
        0,
    ),
}
"""The commands that write `results/full`, with their exit codes."""

VARIANTS = (
    (f"molecules.csv --target activity {TRAINING}", ["rf", "mpnn"], "trees=3 width=4 edge_width=4"),
    (MOLECULES, ["egnn"], "widths=4,4 form=A"),
    (MOLECULES, ["egcn"], "widths=4 head=8 readout=mean order=2 merge=sum"),
    (MOLECULES, ["eignn"], "width=4 edge_width=4 readout=sum"),
    (NETWORK, ["egcn", "rwnn"], "widths=4 width=4 hidden_graphs=2 keep=0.9"),
    (NETWORK, ["mpnn", "custom_models.py:ModuleNet"], "width=4 edge_width=4"),
    *(
        (RNAS, ["sage-gru"], f"width=4 embedding=2 layers=1 aggregator={aggregator}")
        for aggregator in ("conv", "pooling", "lstm", "none")
    ),
)
"""The comparisons in `results/variants`: settings and tasks that change a model's parameters."""

PREDICTION_INPUTS = {
    "molecules": ["new-molecules.csv"],
    "graphs": ["new-graphs"],
    "rnas": ["new-rnas.json"],
    "nodes": ["new-nodes.csv", "--edges", "new-edges.csv"],
}
"""By the first word of a data set's name."""


def run_command(command, output_directory="results/full", exit_code=0):
    """Execute `command`, and return its manifest entry."""
    arguments = [*shlex.split(command), "--out", output_directory]
    print("bench", *arguments, flush=True)
    process = subprocess.run([sys.executable, "-m", "bench", *arguments], stdout=subprocess.DEVNULL)
    if process.returncode != exit_code:
        sys.exit(f"Expected exit code {exit_code}, got {process.returncode}.")
    return {"arguments": arguments, "exit_code": exit_code}


def write_results():
    """Write both results directories, and return the manifest's `commands`."""
    shutil.copy("custom_models.py", "edited_model.py")
    commands = {
        name: run_command(command, exit_code=exit_code)
        for name, (command, exit_code) in COMMANDS.items()
    }
    # A failure displaces the finished record. The edit is then reverted, without another command.
    with Path("edited_model.py").open("a") as file:
        file.write('\nraise RuntimeError("The edit broke the model.")\n')
    run_command(EDITED_MODEL_COMMAND, exit_code=1)
    shutil.copy("custom_models.py", "edited_model.py")
    run_command("report")
    for variant in VARIANTS:
        run_command(format_comparison(*variant, seed_count=1), "results/variants")
    return commands


def read_json(path):
    return json.loads(path.read_text())


def compute_unit_revision(data_module, model, *imported_modules):
    """Return `{unit name: fingerprint}`, with the name that `revisions.toml` gives the unit."""
    targets = ("bench.training", data_module, model, *imported_modules)
    return {f"{data_module} {model}": SNAPSHOT.fingerprint(*targets)}


def compute_revisions(directory):
    """Return the manifest's `revisions`, by path relative to the results `directory`."""
    data_modules = {name: dataset.target for name, dataset in datamodules.DATASETS.items()}
    for column in read_json(directory / "studies/compare.json")["columns"]:
        data_modules[column["dataset"]["name"]] = column["dataset"]["target"]
    revisions = {}
    for path in sorted(directory.glob("**/records/*.json")):
        record = read_json(path)
        if record["model"] in models.MODELS:
            model_targets = [models.MODELS[record["model"]].target]
        elif record["model"].startswith("gcn-subclass"):
            model_targets = ["models.own:OwnModel", "models.gcn"]
        else:
            model_targets = ["models.own:OwnModel"]
        units = compute_unit_revision(data_modules[record["dataset"]], *model_targets)
        if "ranks=" in record["variant"]:
            units["ddp"] = SNAPSHOT.fingerprint("bench.running.ddp")
        revisions[str(path.relative_to(directory))] = units

    motifs = data_modules["motif-star"]
    for name, module, run_units in (
        ("sizes", "sizes", {}),
        ("hidden-graphs", "hidden_graphs", compute_unit_revision(motifs, "models.rwnn:RWNN")),
    ):
        (path,) = directory.glob(f"measurements/{name}*.json")
        unit = {f"{motifs} {name}": SNAPSHOT.fingerprint(f"bench.measure.{module}", motifs)}
        revisions[str(path.relative_to(directory))] = unit | run_units
    return revisions


def list_prediction_cases():
    """Yield the name, the saved models and the other arguments of each `predict` command."""
    model_files = {
        name.lower().replace(".py:", "-").replace("_", "-"): name
        for name in MOLECULE_MODELS
        if ".py:" in name
    }
    for path in sorted(Path("results").glob("*/weights/*_0.safetensors")):
        dataset, _, model, *_ = path.stem.split("_")
        if inputs := PREDICTION_INPUTS.get(dataset.partition("-")[0]):
            options = ["--model", model_files[model]] if model in model_files else []
            yield f"{path.parts[1]}-{path.stem}", [str(path), *inputs, *options]
    options = ["--dataset", "molecules-y", "--model", "strong"]
    yield "ensemble", ["results/full", "new-molecules.csv", *options]
    yield "best-model", ["results/full", "new-graphs", "--dataset", "graphs-label"]


def compute_predictions(output_directory):
    """Return the manifest's `predictions`."""
    cases = dict(list_prediction_cases())
    paths = {name: output_directory / f"{name}.jsonl" for name in cases}
    commands = [
        {"arguments": ["predict", *cases[name], "--output", str(paths[name])]} for name in cases
    ]
    runner = [sys.executable, FIXTURE_DIRECTORY.parent / "run_commands.py"]
    subprocess.run(runner, input=json.dumps(commands), text=True, check=True)
    return {
        name: {
            "arguments": ["predict", *arguments],
            "rows": list(map(json.loads, paths[name].read_text().splitlines())),
        }
        for name, arguments in cases.items()
    }


def write_checkpoints():
    """Write `checkpoints/`, and return the manifest's `checkpoints`."""
    sys.path.append(str(PROJECT_DIRECTORY))
    from generate_checkpoints import CASES, write_checkpoint

    entries = {name: write_checkpoint(name, f"checkpoints/{name}.ckpt") for name in CASES}
    for entry in entries.values():
        data_module, model = entry.pop("data_module"), entry.pop("model")
        units = [(data_module, model)]
        if model.endswith("GATLSTM"):
            # No command combines these, so `revisions.toml` has them only in other units.
            series_module = datamodules.DATASETS["chickenpox"].target
            units = [(series_module, model), (data_module, models.MODELS["constant"].target)]
        entry["revisions"] = {}
        for unit in units:
            entry["revisions"] |= compute_unit_revision(*unit)
    return entries


def remove_local_paths(temporary_directory):
    """Replace the installation's paths in logs, and fail if another file has a local path."""
    for path in Path().rglob("*.log"):
        text = path.read_text()
        for prefix, replacement in PATH_REPLACEMENTS.items():
            text = text.replace(f'"{prefix}/', f'"{replacement}/')
        path.write_text(text)
    prefixes = [*PATH_REPLACEMENTS, FIXTURE_DIRECTORY, temporary_directory]
    leaks = [
        f"{path} contains {prefix}"
        for path in filter(Path.is_file, Path().rglob("*"))
        for prefix in prefixes
        if f"{prefix}/".encode() in path.read_bytes()
    ]
    if leaks:
        sys.exit("\n".join(leaks))


def write_archive(archive_path):
    """Archive the working directory's files, without owners or modification times."""
    with tarfile.open(archive_path, "w:xz", preset=9) as archive:
        for path in sorted(filter(Path.is_file, Path().rglob("*"))):
            member = tarfile.TarInfo(str(path))
            member.size = path.stat().st_size
            with path.open("rb") as file:
                archive.addfile(member, file)


def generate_project(temporary_directory):
    os.environ.pop("BENCH_DATA", None)
    os.environ |= {
        "BENCH_CACHE": str(temporary_directory / "cache"),
        "CUDA_VISIBLE_DEVICES": "",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    sys.dont_write_bytecode = True
    for path in filter(Path.is_file, (FIXTURE_DIRECTORY / "sources").iterdir()):
        shutil.copy(path, PROJECT_DIRECTORY)
    write_data_files(PROJECT_DIRECTORY)
    manifest = {
        "commands": write_results(),
        "revisions": compute_revisions(Path("results/full")),
        "predictions": compute_predictions(temporary_directory),
        "checkpoints": write_checkpoints(),
    }
    Path("manifest.json").write_text(json.dumps(manifest, indent=1))
    remove_local_paths(temporary_directory)
    write_archive(FIXTURE_DIRECTORY / "project.tar.xz")


def main():
    PROJECT_DIRECTORY.mkdir()
    try:
        with chdir(PROJECT_DIRECTORY), tempfile.TemporaryDirectory() as temporary_directory:
            generate_project(Path(temporary_directory))
    finally:
        shutil.rmtree(PROJECT_DIRECTORY)


if __name__ == "__main__":
    main()
