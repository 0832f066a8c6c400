import pytest

from tests.scorer.display.browser_fixtures import open_tab
from tests.scorer.server.server_fixtures import ServerProcess, create_competition


@pytest.fixture
def served():
    create_competition()
    with ServerProcess() as server:
        yield server


@pytest.fixture
def page(browser):
    with open_tab(browser) as page:
        yield page
