import warnings

import pytest

from tautnet import TautnetWarning


@pytest.fixture(autouse=True)
def _no_unexpected_warning():
    with warnings.catch_warnings(action="error", category=TautnetWarning):
        yield
