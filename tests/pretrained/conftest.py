import pytest

from tiny_encoders import Tiny


@pytest.fixture
def tiny(tmp_path):
    """A BERT with no head."""
    return Tiny(tmp_path / "tiny")
