from dataclasses import replace

import pytest

from bench.core.matrix import STUDIES
from tests.bench.report.support import ESCAPING_STUDY


@pytest.fixture(scope="session")
def report_path(make_fake_results):
    """A directory with the report of the whole matrix and of `ESCAPING_STUDY`.

    One run has failed. To save time, only `order` has its figure. Tests must not modify it.
    """
    fake_results, studies = make_fake_results(), [*STUDIES.values(), ESCAPING_STUDY]
    fake_results.add_studies(studies, epochs=200)
    for measurement in STUDIES["motifs"].measurements:
        fake_results.add_motif_distances(measurement, [0.2, 0.3, 0.2, 0.1, 0.2] * 2, [0.4] * 10)
    fake_results.add_run(next(ESCAPING_STUDY.list_runs()), None)
    fake_results.write_report(
        *(study if study.name == "order" else replace(study, figures={}) for study in studies)
    )
    return fake_results.path
