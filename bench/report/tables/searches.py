"""The table of the settings that a study of baselines uses, and of the search behind each."""

from bench.analysis.results import StudyResults
from bench.core.baselines import BASELINES, get_row_label
from bench.core.run import format_settings
from bench.core.search_results import load_searches
from bench.report.formats import Table
from bench.report.notation import get_display_scale, is_percentage

SHOWN_SETTINGS = (
    *("layers", "width", "widths", "residual", "norm", "dropout"),
    *("lr", "weight_decay", "epochs"),
)


def build_search_table(results: StudyResults) -> Table:
    study, searches = results.study, load_searches()
    baselines, rows, data = BASELINES[study.name], [], []
    for column in study.columns:
        search = searches.get(column.dataset.name)
        for name, run in baselines.list_recipe_runs(column.dataset.name).items():
            settings, val, score_text = run.settings.model_dump(mode="json"), None, "untuned"
            if search:
                row_search = search.rows[name]
                settings, val = row_search.settings, row_search.trials[row_search.best_trial].val
            if val is not None:
                score_text = (
                    f"{val * get_display_scale(column):.{1 if is_percentage(column) else 3}f}"
                )
            label, trial_count = get_row_label(name), search.trial_count if search else 0
            shown = format_settings({k: settings[k] for k in SHOWN_SETTINGS if k in settings})
            rows.append([column.dataset.label, label, str(trial_count), score_text, shown])
            data.append(
                {
                    "dataset": column.dataset.name,
                    "row": label,
                    "trials": trial_count,
                    "val": val,
                    "settings": format_settings(settings),
                    "command": search.command if search else None,
                }
            )
    header = ["Data", "Model", "Trials", "Best validation score", "Settings of a full run"]
    notes = ["The CSV file has all settings, and the command of each search."]
    title = f"Settings: {study.title}"
    return Table(f"{study.name}-settings", title, header, rows, data, notes, wrap_cells=True)
