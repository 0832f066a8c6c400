"""HTTP requests with retries, through the proxy that the environment names."""

from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

from scorer.errors import InputError, format_value

# Redirects are not followed, so that keys and texts go only to the address that the user named.
_RETRIES = urllib3.Retry(
    total=6,
    redirect=False,
    connect=2,
    other=2,
    backoff_factor=1,
    status_forcelist=(429, 500, 502, 503, 504),
    allowed_methods=None,
    raise_on_status=False,
)
_TIMEOUT_SECONDS = 300
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


def get_pool_manager(url: str) -> urllib3.PoolManager:
    """Return the connection pools for `url`, following HTTPS_PROXY, HTTP_PROXY and NO_PROXY.

    A loopback address is never proxied.
    """
    address = urlsplit(url)
    is_direct = address.hostname in _LOOPBACK_HOSTS or proxy_bypass(address.netloc.rpartition("@")[2])
    return _make_pool_manager(None if is_direct else getproxies().get(address.scheme))


@cache
def _make_pool_manager(proxy_url: str | None) -> urllib3.PoolManager:
    if not proxy_url:
        return urllib3.PoolManager()
    proxy = urllib3.util.parse_url(proxy_url if "://" in proxy_url else f"http://{proxy_url}")
    headers = urllib3.make_headers(proxy_basic_auth=unquote(proxy.auth or "") or None)
    return urllib3.ProxyManager(proxy._replace(auth=None).url, proxy_headers=headers)


def request_json(url: str, headers: Mapping[str, str], body: object = None) -> Any:
    """Return the JSON response to a GET, or to a POST of `body`. Every failure raises `InputError`."""
    try:
        method = "GET" if body is None else "POST"
        response = get_pool_manager(url).request(
            method, url, json=body, headers=headers, retries=_RETRIES, redirect=False, timeout=_TIMEOUT_SECONDS
        )
        if response.status >= 300:
            content = format_value(response.data.decode(errors="replace"), 200)
            raise InputError(f"{url} answered {response.status}: {content}")
        return response.json()
    except urllib3.exceptions.HTTPError as error:
        raise InputError(f"cannot reach {url}: {getattr(error, 'reason', error)}") from error
    except ValueError as error:
        raise InputError(f"{url} did not answer with JSON, or a header value contains a line break") from error
