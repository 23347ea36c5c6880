import json

from bench.core.run import Run
from bench.execution.preparation import prepare_pair_probabilities
from datamodules.custom.loading import prepare_file
from datamodules.custom.options import FileOptions
from datamodules.pair_probabilities import get_cache_path
from models import MODELS


def test_pair_probabilities_are_prepared_only_for_model_that_reads_them(rna_file):
    dataset, _ = prepare_file(FileOptions(rna_file))
    path = get_cache_path(
        [json.loads(line)["sequence"] for line in rna_file.read_text().splitlines()]
    )
    path.unlink(missing_ok=True)
    for name, is_cached in (("sage-gru", False), ("strong", True)):
        prepare_pair_probabilities([Run(dataset, "random", MODELS[name])], None)
        assert path.exists() == is_cached
