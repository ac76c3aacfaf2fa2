import pytest


@pytest.fixture
def write(tmp_path):
    """Write text to a file exactly as given, and return its path."""

    def write(text, name="values.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return write
