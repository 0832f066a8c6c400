"""Requests follow the proxy variables. The proxy is a mock on loopback, which forwards nothing."""

import base64

import pytest

from scorer import InputError
from scorer.http import get_pool_manager, request_json


@pytest.fixture(autouse=True)
def clear_proxy_variables(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def test_request_goes_through_the_proxy_with_its_credentials(server, monkeypatch):
    server.answer = lambda path, body: (200, {"path": path})
    monkeypatch.setenv("HTTP_PROXY", server.url.replace("//", "//ann:p%40ss@"))
    assert request_json("http://api.invalid/items", {}) == {"path": "http://api.invalid/items"}
    assert server.requests[0][1]["Proxy-Authorization"] == f"Basic {base64.b64encode(b'ann:p@ss').decode()}"
    assert request_json(f"{server.url}/items", {}) == {"path": "/items"}


def test_https_is_tunnelled_unless_no_proxy_lists_the_host(server, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    monkeypatch.setenv("HTTPS_PROXY", server.url)
    with pytest.raises(InputError, match="Tunnel connection failed: 501"):
        request_json("https://api.invalid/items", {})
    monkeypatch.setenv("NO_PROXY", "other.invalid, api.invalid")
    assert get_pool_manager("https://api.invalid/items").proxy is None
