"""The study behind `bench compare`."""

from collections.abc import Sequence
from dataclasses import replace

from bench.core.study import Study
from bench.selection.collisions import check_model_names
from bench.selection.custom_data import PreparedFile
from bench.selection.models import RowRequest, Settings, build_rows, find_row_label
from bench.store.directory import ResultsDirectory
from bench.store.studies import load_stored_studies
from models.catalog import BASELINE, MAIN_MODELS, MODELS, ModelSpec

STUDY_NAME = "compare"
DEFAULT_MODELS = {
    "molecules": ("ensemble", "strong", "rf", *MAIN_MODELS),
    "graphs": (*MAIN_MODELS, "gin", "mlp"),
    "rna": ("sage-gru", *MAIN_MODELS),
    "network": (*MAIN_MODELS, "mlp"),
}
"""By data tag."""


def build_comparison(
    prepared: PreparedFile, models: Sequence[ModelSpec], settings: Settings
) -> Study:
    """Build a study of `models`, or of the defaults for this data, and the constant baseline."""
    column = prepared.column
    tags = column.dataset.get_tags(column.split)
    models = models or [MODELS[name] for name in DEFAULT_MODELS[tags[0]]]
    rows = build_rows((RowRequest(model) for model in models if model.name != BASELINE), settings)
    for row in rows:
        row.model.resolve_settings(tags, row.variants[0])
    # The labels include the settings, so that rows of several comparisons stay distinct.
    requests = [RowRequest(row.model, settings=row.variants[0]) for row in rows]
    rows = build_rows([*requests, RowRequest(MODELS[BASELINE])])
    title = "Models compared on your data"
    return Study(STUDY_NAME, title, rows, [column], reader_messages=[prepared.note])


def merge_with_stored(
    study: Study, directory: ResultsDirectory, control: str | None = None
) -> Study:
    """Add the rows and columns of earlier comparisons in `directory` to `study`.

    `control` names one of all those rows. By default an earlier control is kept.
    """
    check_model_names([study], directory)
    stored = (each for each in load_stored_studies(directory) if each.name == STUDY_NAME)
    merged = next(stored, Study(STUDY_NAME, study.title)).merge(study)
    rows = sorted(merged.rows, key=lambda row: row.model.name == BASELINE)
    control = find_row_label(control, rows) if control else merged.control
    return replace(merged, rows=rows, control=control)
