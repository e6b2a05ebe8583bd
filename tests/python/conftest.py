import functools

import pytest
import tiny


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Gives the folder of a tiny model, by its name and any settings to change."""
    return functools.cache(lambda name, **settings: tiny.write(name, tmp_path_factory.mktemp(name), **settings))
