"""Browser helpers for the tests of the site and of the server."""

from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe

PHONE = {"width": 360, "height": 740}
DESKTOP = {"width": 1280, "height": 900}


@contextmanager
def open_tab(browser, **options):
    """Yield a page in a new context. Fails on a script error, a dialog or a content security policy violation."""
    context = browser.new_context(**{"viewport": PHONE, "locale": "en-GB", "timezone_id": "Asia/Tokyo", **options})
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: errors.append(dialog.message))
    page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
    yield page
    context.close()
    assert errors == []


def check_accessible(page):
    """Assert that `page` fits the viewport and passes axe-core: in light mode on a desktop, in dark mode on a phone."""
    for scheme, viewport in [("light", DESKTOP), ("dark", PHONE)]:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(viewport)
        violations = Axe().run(page).response["violations"]
        assert [(rule["id"], rule["nodes"][0]["html"]) for rule in violations] == [], (page.url, scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"], page.url


def get_visible_view(page):
    return page.locator(".view:visible")


def list_visible_teams(page):
    return get_visible_view(page).locator("[data-name]:visible bdi").all_inner_texts()
