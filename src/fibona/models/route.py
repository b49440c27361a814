"""Works out which server, format, model and key the user means."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from fibona.errors import SetupError
from fibona.models import ollama
from fibona.models.address import authority, basic_auth, parse_url, port, same_origin
from fibona.models.catalog import APIS, COMPATIBLE, PATHS, PROVIDERS, Provider, obvious_provider

HOW_TO_SET_UP = """\
No model is set up. Export a key: OPENAI_API_KEY, ANTHROPIC_API_KEY, DEEPSEEK_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY.
Or run one locally: start Ollama and `ollama pull gpt-oss:20b`.
Or name any compatible server: --base-url URL --model NAME, with its key in FIBONA_API_KEY."""  # noqa: E501

_SECRET_NAME = re.compile(r"auth|key|token|secret|cookie|passw|credential|sig", re.IGNORECASE)


class Route(NamedTuple):
    provider: Provider
    url: SplitResult
    api: str
    #: As it goes on the wire.
    model: str
    key: str | None
    key_source: str

    @property
    def base_url(self) -> str:
        return self.url._replace(netloc=authority(self.url)).geturl()

    @property
    def spec(self) -> str:
        return f"{self.provider.name}/{self.model}" if self.provider.name else self.model

    def wire_name(self, model: str) -> str:
        return model if model == self.model else _without_prefix(model, self.provider)

    def secrets(self, headers: Mapping[str, str]) -> tuple[str, ...]:
        """Longest first, so that replacing them in order leaves no piece of one."""
        named = [*headers.items(), *parse_qsl(self.url.query), ("auth", basic_auth(self.url) or "")]
        values = [value.strip() for name, value in named if _SECRET_NAME.search(name)]
        password = self.url.password or self.url.username or ""
        found = {self.key or "", password, unquote(password), *values, *(v.rpartition(" ")[2] for v in values)}
        return tuple(sorted(found - {""}, key=len, reverse=True))


def choose(
    model: str | None, base_url: str | None, api: str | None, api_key: str | None, environ: Mapping[str, str]
) -> Route:
    if api and api not in APIS:
        raise SetupError(f"There is no API format {api!r}. Use --api with one of: {', '.join(APIS)}.")
    keys = {"api_key": (api_key or "").strip(), "FIBONA_API_KEY": environ.get("FIBONA_API_KEY", "").strip()}
    if base_url:
        url = parse_url(base_url, "--base-url")
    else:
        named = _named_provider(model) if model else _provider_with_key(environ)
        if not model and not named.self_hosted and any(keys.values()):
            raise SetupError("A key was given, but not whose it is. Add --model PROVIDER/MODEL, or --base-url too.")
        url = ollama.address(environ) if named.name == "ollama" else urlsplit(named.base_url)
        if model and named.name == "ollama":
            model = "ollama/" + _without_prefix(model, named)
    provider = _provider_at(url, model or "", environ)
    if model and provider.name == "ollama-cloud":
        model = model.removeprefix("ollama/")
    url, api = _locate(url, api, provider)

    if provider.key_variable and same_origin(url, urlsplit(provider.base_url)):
        keys[provider.key_variable] = environ.get(provider.key_variable, "").strip()
    source, key = next(((name, key) for name, key in keys.items() if key), ("no key", None))
    if key is None and provider.name and not provider.self_hosted:
        raise SetupError(f"{provider.title} needs a key. Export {provider.key_variable} or FIBONA_API_KEY.")
    if key and not (key.isascii() and key.isprintable()):
        raise SetupError(f"The key in {source} has characters that no key has. Copy it again.")

    name = _without_prefix(model or "", provider) or provider.default_model
    if not name and provider.name == "ollama":
        name = ollama.first_model(url, environ)
        if not name and (model or base_url):
            raise SetupError(f"No Ollama with a model answers at {authority(url)}. Start it, and `ollama pull` one.")
        if not name:
            raise SetupError(HOW_TO_SET_UP)
    if not name:
        raise SetupError(f"Which model at {authority(url)}? Name it with --model.")
    return Route(provider, url, api, name, key, source)


def _without_prefix(model: str, provider: Provider) -> str:
    prefix, _, rest = model.partition("/")
    # OpenRouter's names all have a maker, and it is the maker of some: `openrouter/auto` is a whole name.
    whole = provider.name == "openrouter" and rest and "/" not in rest
    return rest if provider.name and prefix == provider.name and not whole else model


def _named_provider(model: str) -> Provider:
    provider = PROVIDERS.get(model.partition("/")[0]) or PROVIDERS.get(obvious_provider(model) or "")
    if provider is None:
        raise SetupError(
            f"Whose model is {model!r}? Write PROVIDER/{model} with one of {', '.join(PROVIDERS)}, or add --base-url."
        )
    return provider


def _provider_with_key(environ: Mapping[str, str]) -> Provider:
    hosted = (provider for provider in PROVIDERS.values() if not provider.self_hosted)
    return next((p for p in hosted if environ.get(p.key_variable or "", "").strip()), PROVIDERS["ollama"])


def _provider_at(url: SplitResult, model: str, environ: Mapping[str, str]) -> Provider:
    for provider in PROVIDERS.values():
        if not provider.self_hosted and same_origin(url, urlsplit(provider.base_url)):
            return provider
    # Any other prefix may be part of the server's own name for the model, as in `openai/gpt-oss-20b`.
    named = PROVIDERS.get(model.partition("/")[0])
    if named and named.self_hosted:
        return named
    # A mistake in OLLAMA_HOST must not stop someone who is not using Ollama.
    with suppress(SetupError):
        if port(url) == ollama.PORT or same_origin(url, ollama.address(environ)):
            return PROVIDERS["ollama"]
    return COMPATIBLE


def _locate(url: SplitResult, api: str | None, provider: Provider) -> tuple[SplitResult, str]:
    """The base URL and the format, forgiving a pasted full URL or a known host without its path."""
    path = url.path.rstrip("/")
    for name, ending in PATHS.items():
        if path.endswith(ending):
            path, api = path.removesuffix(ending), api or name
    if provider.name == "deepseek":
        api = api or ("messages" if path.startswith("/anthropic") else None)
        path = "/anthropic/v1" if api == "messages" else path
    api = api or provider.apis[0]
    if api not in provider.apis:
        raise SetupError(f"{provider.title} does not speak {api}. Use --api {' or '.join(provider.apis)}.")
    return url._replace(path=path or urlsplit(provider.base_url).path, fragment=""), api
