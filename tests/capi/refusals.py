import contextlib

import pytest

from capi.client import Failure


@contextlib.contextmanager
def refused(code, message):
    """Expect a call to fail with this code, and a message that matches."""
    with pytest.raises(Failure, match=message) as caught:
        yield
    assert caught.value.code == code
