import warnings

import pytest

from tautnet import TautnetWarning


@pytest.fixture(autouse=True)
def _no_unexpected_warning():
    with warnings.catch_warnings(action="error", category=TautnetWarning):
        yield


@pytest.fixture
def saved(tmp_path):
    """Save text exactly as given, and return its path."""

    def save(text, encoding="utf-8"):
        path = tmp_path / "log.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save
