import pytest

import sampan as paddle
from engine_case import Case


@pytest.fixture
def case():
    yield Case()
    paddle.init(threads=0)  # some tests set a number of threads
