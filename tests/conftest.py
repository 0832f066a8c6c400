from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import find_program, run_mock_server

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch):
    """Each test works in an empty directory, with a separate cache and key directory."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("BASELINES_CACHE", str(tmp_path / "cache"))
    for name in ("GITHUB_ACTIONS", "GITHUB_REPOSITORY_OWNER", "SCORER_KEY", "GPTZERO_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def get_tiny_model(tmp_path_factory):
    """`get_tiny_model("roberta")` returns the directory of a tiny random model of that architecture."""
    pytest.importorskip("torch")
    from tests.tiny_models import create_tiny_model

    root = tmp_path_factory.mktemp("models")
    return lambda name: str(root / name if (root / name).exists() else create_tiny_model(name, root / name))


@pytest.fixture
def server():
    with run_mock_server() as mock_server:
        yield mock_server


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        program = find_program("chromium", "google-chrome", "chromium-browser")
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def open_page(browser):
    """Open a file in a phone's viewport. It must make no request, log no error and fit the width."""
    page, errors = browser.new_page(viewport={"width": 360, "height": 700}, offline=True), []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: request.is_navigation_request() or errors.append(request.url))

    def open_file(path):
        page.goto(Path(path).resolve().as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360 and not page.locator("img").count()
        return page

    yield open_file
    page.close()
    assert errors == []
