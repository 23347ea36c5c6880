import pytest

from datamodules.custom.loading import prepare_file
from datamodules.custom.options import FileOptions


@pytest.fixture
def load_path():
    """A function that reads a file, and returns its data module and the joined messages."""

    def load_path(path, seed=0, **options):
        dataset, messages = prepare_file(FileOptions(path, **options))
        return dataset.load_class()(dataset, seed=seed), "\n".join(messages)

    return load_path


@pytest.fixture
def load_content(tmp_path, load_path):
    """Like `load_path`, for text or bytes that are first written to a file."""

    def load_content(content, file_name="data.csv", **options):
        path = tmp_path / file_name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_path(path, **options)

    return load_content
