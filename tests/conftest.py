import pytest


@pytest.fixture(scope="session", autouse=True)
def temporary_cache(tmp_path_factory):
    """The command line keeps compiled code, which must not go to the home of whoever runs the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXGLMM_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
