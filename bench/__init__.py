"""The benchmark harness: studies, runs, records and reports."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame


def load_results(directory: str | Path) -> "DataFrame":
    """Read `runs.csv` of a results `directory`: one row for each run of each study."""
    import pandas as pd

    from bench.store.directory import ResultsDirectory
    from datamodules.common.errors import InputError

    if not (path := ResultsDirectory(Path(directory)).runs_path).is_file():
        raise InputError(f"{path} does not exist. Write it with `bench report --out {directory}`.")
    text_columns = ("run", "study", "dataset", "split", "model", "variant", "error")
    types = dict.fromkeys(text_columns, str)
    runs = pd.read_csv(path, dtype=types, keep_default_na=False, na_values="")
    # If an empty variant were NaN, `groupby` would drop every run with default settings.
    return runs.fillna(dict.fromkeys(text_columns, ""))
