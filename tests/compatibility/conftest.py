import pytest

from tests.compatibility.project import extract_project


@pytest.fixture(scope="session")
def original_project(tmp_path_factory):
    """An extracted project that no test modifies."""
    return extract_project(tmp_path_factory.mktemp("original"))
