import pytest

from unchoir.engine.guides.parts import select_parts
from unchoir.engine.guides.reader import read_parts


@pytest.fixture(scope="session")
def read_all_parts(tmp_path_factory):
    """Return a function that writes `content` to a file `name` and reads all of its parts."""
    directory = tmp_path_factory.mktemp("guides")

    def write_and_read(name, content, encoding=None):
        path = directory / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_parts(path, encoding)

    return write_and_read


@pytest.fixture(scope="session")
def read_guide(read_all_parts):
    """Like `read_all_parts`, but for the part that is selected by default."""
    return lambda *arguments: select_parts(read_all_parts(*arguments), None)[0]
