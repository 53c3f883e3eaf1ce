"""Who may call: anyone on this machine, and elsewhere whoever has the API key."""

import hmac
import ipaddress
import os
from collections.abc import Mapping
from urllib.parse import urlsplit

from explorer.errors import ExplorerError
from explorer.serve.errors import ApiError

KEY_VARIABLE = "EXPLORER_API_KEY"


def api_key_for(host: str) -> str | None:
    """The environment's key, which only a loopback address may go without."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not key and not _is_loopback(host):
        raise ExplorerError(
            f"Other machines could reach {host!r}. Set {KEY_VARIABLE} to a long random key first."
        )
    return key or None


def has_key(headers: Mapping[str, str], key: str) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    # Headers are decoded as Latin-1, so this gives back the bytes that were sent.
    matches = hmac.compare_digest(given.strip().encode("latin-1"), os.fsencode(key))
    return matches and scheme.lower() == "bearer"


def require_access(headers: Mapping[str, str], key: str | None) -> None:
    """Any web page can make a browser call loopback, but its `Host` or `Origin` gives it away."""
    if key:
        if not has_key(headers, key):
            message = "Send the API key as `Authorization: Bearer KEY`."
            raise ApiError(401, "invalid_api_key", message)
        return
    for name, prefix in (("host", "//"), ("origin", "")):
        if name in headers and not _is_local(prefix + headers[name]):
            message = (
                f"The request's `{name.title()}` is not localhost. To answer such requests, "
                f"start the service with a key in {KEY_VARIABLE}."
            )
            raise ApiError(403, f"foreign_{name}", message)


def _is_local(url: str) -> bool:
    try:
        return _is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
