import pytest
from starlette.testclient import TestClient

from ebshrink.api.app import create_app
from ebshrink.api.settings import Settings


@pytest.fixture(scope="session")
def http():
    """The application in process, with default settings."""
    with TestClient(create_app(Settings(api_key=None))) as client:
        yield client
