"""Selection of the checkpoints that `predict` uses."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from bench.core.console import pluralize
from bench.core.run import FIRST_DEVELOPMENT_SEED
from bench.store.certification import get_source_state
from bench.store.checkpoints import Checkpoint
from bench.store.directory import ResultsDirectory
from bench.store.index import RecordIndex
from bench.store.integrity import find_weights_defect
from bench.store.records import Record
from bench.store.studies import load_studies
from datamodules.common.errors import InputError, make_unknown_name_error
from datamodules.task import METRICS
from models.catalog import BASELINE
from models.model_file import ModelFile

REBUILD_HINT = "Repeat the command that trained it, which rebuilds the file."


@dataclass(frozen=True)
class CheckpointFilter:
    """Restricts the checkpoints of a results directory. A field that is None does not restrict."""

    dataset: str | None = None
    split: str | None = None
    model: str | ModelFile | None = None


def select_checkpoints(
    name: str, default_directory: ResultsDirectory, checkpoint_filter: CheckpointFilter
) -> tuple[list[Checkpoint], list[str]]:
    """Return the checkpoints that `name` denotes, and messages on their selection.

    Args:
        name: a results directory, a weights file, a record file or a run id.
        default_directory: where a run id is looked up first. Its siblings are searched next.
        checkpoint_filter: applies only if `name` is a directory.
    """
    if Path(name).is_dir():
        directory = ResultsDirectory(Path(name))
        checkpoints, messages = select_best_checkpoints(directory, checkpoint_filter)
    else:
        checkpoints, messages = [_open_checkpoint(_find_weights_path(name, default_directory))], []
    model_file = checkpoint_filter.model if isinstance(checkpoint_filter.model, ModelFile) else None
    unchecked = next((each for each in checkpoints if each.header.probe_outputs is None), None)
    if unchecked and get_source_state(unchecked.resolve_spec(model_file)) == "unknown":
        messages.append(
            f"Warning: code that all models share has an uncertified edit, and {unchecked.path} "
            "has no stored outputs to check its forward pass against."
        )
    return checkpoints, messages


def select_best_checkpoints(
    directory: ResultsDirectory, checkpoint_filter: CheckpointFilter
) -> tuple[list[Checkpoint], list[str]]:
    """Select all seeds of the model with the best mean validation score. Test scores are unused."""
    index = RecordIndex(directory)
    records = [
        record
        for record in index.records.values()
        if record.status == "ok" and directory.get_weights_path(record.run).exists()
    ]
    if not records:
        raise InputError(
            f"{directory.path} holds no saved model. Only `train` and `compare` save weights."
        )
    records = _filter_records(records, "dataset", checkpoint_filter.dataset)
    records = _filter_records(records, "split", checkpoint_filter.split)
    if (model := checkpoint_filter.model) and isinstance(model, str):
        records = _filter_records(records, "model", model)
    records, defect_messages = _select_intact_records(records, directory)
    checkpoints = {
        record.run: Checkpoint.open(directory.get_weights_path(record.run)) for record in records
    }
    if isinstance(model, ModelFile):
        records = [
            record
            for record in records
            if (code := checkpoints[record.run].header.code)
            and code.fingerprint == model.fingerprint
        ]
        if not records:
            message = f"No model in {directory.path} was trained with the code of {model.path}."
            raise InputError("\n".join([message, *defect_messages]))

    records, skip_messages = _select_comparable_records(records, index)
    best_records, (summary, *warnings) = _select_best_config(records)
    messages = [summary, *defect_messages, *skip_messages, *warnings]
    return [checkpoints[record.run] for record in best_records], messages


def _open_checkpoint(path: Path) -> Checkpoint:
    """Open `path`, and check it against its record if it is in a results directory."""
    directory = ResultsDirectory(path.absolute().parent.parent)
    is_in_directory = directory.get_weights_path(path.stem) == path.absolute()
    if is_in_directory and (stored := directory.read_record(path.stem)):
        record = stored.previous_record or stored
        if defect := find_weights_defect(path, record.key):
            raise InputError(f"{path} {defect}. {REBUILD_HINT}")
    return Checkpoint.open(path)


def _select_intact_records(
    records: list[Record], directory: ResultsDirectory
) -> tuple[list[Record], list[str]]:
    """Skip runs with defective weights. Raise an `InputError` if at most the baseline remains."""
    intact_records, defects = [], []
    for record in records:
        path = directory.get_weights_path(record.run)
        if defect := find_weights_defect(path, record.key, read_tensors=True):
            defects.append(f"{path} {defect}. {REBUILD_HINT}")
        else:
            intact_records.append(record)
    if defects and all(record.model == BASELINE for record in intact_records):
        raise InputError("\n".join(defects))
    return intact_records, [f"Warning: skipped a run. {defect}" for defect in defects]


def _find_weights_path(name: str, default_directory: ResultsDirectory) -> Path:
    path = Path(name)
    enclosing_directory = ResultsDirectory(path.parent.parent)
    if path.parent == enclosing_directory.get_record_path(path.stem).parent:
        path = enclosing_directory.get_weights_path(path.stem)
    for candidate in (path, default_directory.get_weights_path(name)):
        if candidate.is_file():
            return candidate
    siblings = map(ResultsDirectory, default_directory.path.parent.glob("*/"))
    matches = list(filter(Path.is_file, (sibling.get_weights_path(name) for sibling in siblings)))
    if len(matches) != 1:
        raise InputError(
            f"{name} is not a results directory, a weights file, or a run with weights in "
            f"{default_directory.path}. Only `train` and `compare` save weights; --out names the "
            "directory of a run."
        )
    return matches[0]


def _filter_records(records: list[Record], field: str, value: str | None) -> list[Record]:
    """Keep the records whose `field` is `value`. If that is None, `field` must be constant."""
    values = sorted({getattr(record, field) for record in records})
    if value is None and len(values) > 1:
        raise InputError(
            f"The directory has models for {', '.join(values)}. Choose with --{field}."
        )
    if value and value.lower() not in values:
        raise make_unknown_name_error(field, value, values)
    return [record for record in records if getattr(record, field) == (value or values[0]).lower()]


def _select_comparable_records(
    records: list[Record], index: RecordIndex
) -> tuple[list[Record], list[str]]:
    """Skip outdated, quick and development runs, unless only the baseline would remain."""
    seeds = sorted({record.seed for record in records})
    dataset_names = {record.dataset for record in records}
    outdated_ids = {
        run.id
        for study in load_studies(index.directory)
        for column in study.columns
        if column.dataset.name in dataset_names
        for row in study.rows
        for quick in (False, True)
        for run in column.list_runs(row, quick, seeds)
        if index.get_state(run) == "outdated"
    }
    messages = []
    for category, should_skip in (
        ("outdated", lambda record: record.run in outdated_ids),
        ("quick", lambda record: record.quick),
        ("development", lambda record: record.seed >= FIRST_DEVELOPMENT_SEED),
    ):
        remaining = [record for record in records if not should_skip(record)]
        skipped_count = len(records) - len(remaining)
        if skipped_count and any(record.model != BASELINE for record in remaining):
            messages.append(f"Skipped {pluralize(skipped_count, f'{category} run')}.")
            records = remaining
    if len({record.provenance.get("data") for record in records}) > 1:
        raise InputError(
            f"The models in {index.directory.path} were trained on different versions of the data. "
            "Repeat `compare`, or name one file in its `weights` directory."
        )
    return records, messages


def _select_best_config(records: list[Record]) -> tuple[list[Record], list[str]]:
    """Return the records of the best configuration, and a summary followed by any warnings.

    The baseline is selected only if there is no other model.
    """
    records_by_config: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        records_by_config[record.config_id].append(record)
    groups = list(records_by_config.values())
    # The seed determines the split, so scores are comparable only on seeds that all models have.
    common_seeds = set.intersection(*({record.seed for record in group} for group in groups))
    metric = METRICS[records[0].metric]

    def compute_validation_score(group: list[Record]) -> float:
        scored = [record for record in group if record.seed in common_seeds] or group
        return fmean(record.scores["val"] for record in scored)

    groups.sort(key=compute_validation_score, reverse=metric.higher_is_better)
    best = next((group for group in groups if group[0].model != BASELINE), groups[0])
    label = f"{best[0].model} {best[0].variant}".strip()
    messages = [
        f"Using {label}, averaged over {pluralize(len(best), 'seed')}: validation {metric.label} "
        f"{compute_validation_score(best):.4g}, of {pluralize(len(groups), 'model')}."
    ]
    if best is not groups[0]:
        messages.append("Warning: no model beat a constant prediction on validation.")
    if best[0].quick:
        messages.append("Warning: this is a quick run, trained on few rows for few epochs.")
    return best, messages
