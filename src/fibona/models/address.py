"""URLs: checking them, comparing hosts, finding credentials and choosing a proxy."""

from binascii import b2a_base64
from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, unquote, urlsplit

from fibona.errors import SetupError


def parse_url(url: str, what: str) -> SplitResult:
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and port(parts):
            parts.hostname.encode("ascii")
            if all(" " < letter <= "~" for letter in parts.netloc + parts.path + parts.query):
                return parts
    except ValueError:
        pass
    # The URL is not quoted: it may hold a password.
    raise SetupError(f"{what} is not a valid URL. Write it like https://host/v1 or http://localhost:8000/v1.")


def port(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def authority(url: SplitResult) -> str:
    """Host and port as written, without credentials."""
    return url.netloc.rpartition("@")[2]


def same_origin(one: SplitResult, other: SplitResult) -> bool:
    first, second = (
        (url.scheme, "127.0.0.1" if url.hostname == "localhost" else url.hostname, port(url)) for url in (one, other)
    )
    return first == second


def basic_auth(url: SplitResult) -> str | None:
    """The header value for the URL's credentials, if it has any."""
    if url.username is None:
        return None
    pair = unquote(f"{url.username}:{url.password or ''}")
    return "Basic " + b2a_base64(pair.encode(), newline=False).decode()


def proxy_for(url: SplitResult, environ: Mapping[str, str]) -> SplitResult | None:
    def setting(name: str) -> str:
        return environ.get(name) or environ.get(name.upper(), "")

    proxy = setting(f"{url.scheme}_proxy") or setting("all_proxy")
    exempt = ["localhost", "127.0.0.0/8", "::1", "0.0.0.0", *setting("no_proxy").lower().replace(",", " ").split()]
    if not proxy or any(_covers(entry, url) for entry in exempt):
        return None
    if "://" in proxy and not proxy.startswith("http://"):
        raise SetupError(f"Only http:// proxies are supported. Set {url.scheme.upper()}_PROXY to one, or use NO_PROXY.")
    return parse_url(proxy if "://" in proxy else f"http://{proxy}", f"{url.scheme.upper()}_PROXY")


def _covers(entry: str, url: SplitResult) -> bool:
    host = url.hostname or ""
    try:
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        suffix = "." + entry.lstrip("*.")
        return entry == "*" or f".{host}".endswith(suffix) or f".{host}:{port(url)}".endswith(suffix)
