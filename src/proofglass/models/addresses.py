"""Checking a server's address."""

import re
from base64 import b64encode
from urllib.parse import parse_qsl, urlsplit

from proofglass.core.errors import InputError
from proofglass.core.secrets import expanded, is_key, remember


def check_url(written: str, source: str) -> str:
    """Return a web address with its variables filled in and without its last slash. Store it `concealed`."""
    import httpx

    url = expanded(written, source)
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(httpx.URL(url).host) and parts.port != 0
    except (ValueError, httpx.InvalidURL):
        valid = False
    if not valid:
        raise InputError(source, "", "this is not a web address", "Write it like http://127.0.0.1:8000/v1")
    query = parse_qsl(written.partition("?")[2])
    if re.search(r"//[^/@]*[^/@}:]:?@", written) or any(is_key(name, value) for name, value in query):
        problem = "the address has a password or a key written into it"
        raise InputError(
            source, "", problem, "Put it in an environment variable, and write ${NAME} in its place"
        )
    if parts.password or parts.username:
        remember(b64encode(f"{httpx.URL(url).username}:{httpx.URL(url).password}".encode()).decode())
    return url if parts.query else url.rstrip("/")
