"""Writing a study's figures as PNG and PDF files."""

import io
import pkgutil
from importlib.metadata import version

from bench.analysis.results import StudyResults
from bench.report.formats import QUICK_TITLE
from bench.store.generated import delete_generated, write_generated
from datamodules.common.hashing import hash_json


def write_figure(results: StudyResults, name: str) -> None:
    """Render the figure `name` unless its files are current. Delete them if it has no data."""
    directory = results.index.directory
    png_path, pdf_path = (
        directory.get_report_path(f"{name}.{extension}") for extension in ("png", "pdf")
    )
    warning_labels = [QUICK_TITLE] if results.quick else []
    if results.is_outdated:
        warning_labels.append("OUTDATED")
    key = _compute_figure_key(results, name, warning_labels)
    if all(path.exists() and key.encode() in path.read_bytes() for path in (png_path, pdf_path)):
        return

    # Matplotlib is slow to import, and most commands render no figure.
    import matplotlib

    from bench.report.figures.style import RC_PARAMS

    with matplotlib.rc_context(RC_PARAMS):  # type: ignore[arg-type]
        figure = pkgutil.resolve_name(results.study.figures[name])(results)
        if figure is None:
            delete_generated(directory, png_path)
            delete_generated(directory, pdf_path)
            return
        if warning_labels:
            figure.suptitle("; ".join(warning_labels), color="firebrick")
        # Without a creation date, equal results give equal bytes.
        for path, metadata in ((png_path, {}), (pdf_path, {"CreationDate": None})):
            buffer = io.BytesIO()
            figure.savefig(buffer, format=path.suffix[1:], metadata={"Keywords": key, **metadata})
            # The PDF reuses the layout that was computed for the PNG.
            figure.set_layout_engine("none")
            write_generated(directory, path, buffer.getvalue())


def _compute_figure_key(results: StudyResults, name: str, warning_labels: list[str]) -> str:
    """Hash everything that the figure depends on. Its files store the key in their metadata."""
    target = results.study.figures[name]
    cells = [
        [c.row.label, c.row.x, c.row.series, c.column.label, c.column.dataset.unit, c.scores]
        for c in results.cells
    ]
    measurements = [
        [measurement.column and measurement.column.label, value]
        for measurement, value in results.list_measurements()
    ]
    fingerprint = results.index.source.compute_fingerprint(__name__, target)
    return hash_json(
        [target, fingerprint, version("matplotlib"), cells, measurements, warning_labels]
    )
