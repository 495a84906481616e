import pytest

import sampan


@pytest.fixture(autouse=True)
def _fresh_names_and_settings():
    sampan.init(seed=1, threads=0)
    with sampan.scope():
        yield
