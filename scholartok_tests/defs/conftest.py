import pytest

from scholartok_tests.support.deployment import Deployment
from scholartok_tests.support.text import write_recipe


@pytest.fixture(autouse=True)
def _end_trackers():
    with Deployment.trackers:
        yield


@pytest.fixture
def new(tmp_path):
    """The small recipe, with an empty home."""
    write_recipe(tmp_path)
    return Deployment(tmp_path)


@pytest.fixture(scope="session")
def _finished(tmp_path_factory):
    write_recipe(folder := tmp_path_factory.mktemp("finished"))
    (deployment := Deployment(folder)).launch()
    return deployment


@pytest.fixture
def green(_finished, tmp_path):
    """The small recipe after Materialize all."""
    return _finished.copy(tmp_path / "copy")
