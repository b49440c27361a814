"""The providers that Fibona knows by name."""

import re
from collections.abc import Mapping
from typing import NamedTuple

APIS = ("responses", "chat", "messages")
PATHS = {"responses": "/responses", "chat": "/chat/completions", "messages": "/messages"}


class Provider(NamedTuple):
    #: The prefix in `provider/model`.
    name: str
    title: str
    base_url: str
    key_variable: str | None
    #: The formats that it speaks, the default first.
    apis: tuple[str, ...]
    #: None where the server decides which models there are.
    default_model: str | None
    #: It runs on the user's own machines: it may be at any address, needs no key and has no price.
    self_hosted: bool = False


_CHAT_FIRST = ("chat", "responses", "messages")

#: In the order in which their keys are looked for.
PROVIDERS = {
    row[0]: Provider(*row)
    for row in (
        ("openai", "OpenAI", "https://api.openai.com/v1", "OPENAI_API_KEY", ("responses", "chat"), "gpt-6.2-sol"),
        (
            "anthropic",
            "Anthropic",
            "https://api.anthropic.com/v1",
            "ANTHROPIC_API_KEY",
            ("messages",),
            "claude-opus-5-6",
        ),
        ("deepseek", "DeepSeek", "https://api.deepseek.com", "DEEPSEEK_API_KEY", _CHAT_FIRST, "deepseek-flash"),
        (
            "gemini",
            "Gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            "GEMINI_API_KEY",
            ("chat",),
            "gemini-3.8-flash",
        ),
        (
            "openrouter",
            "OpenRouter",
            "https://openrouter.ai/api/v1",
            "OPENROUTER_API_KEY",
            _CHAT_FIRST,
            "anthropic/claude-sonnet-4.5",
        ),
        ("ollama-cloud", "Ollama cloud", "https://ollama.com/v1", "OLLAMA_API_KEY", _CHAT_FIRST, "gpt-oss:20b"),
    )
} | {
    "ollama": Provider("ollama", "Ollama", "http://127.0.0.1:11434/v1", None, _CHAT_FIRST, None, self_hosted=True),
    "vllm": Provider("vllm", "vLLM", "http://localhost:8000/v1", "VLLM_API_KEY", _CHAT_FIRST, None, self_hosted=True),
}

#: Any other server.
COMPATIBLE = Provider("", "The endpoint", "", None, _CHAT_FIRST, None)

KEY_VARIABLES = ("FIBONA_API_KEY", *(p.key_variable for p in PROVIDERS.values() if p.key_variable))

_FAMILIES = {
    "ollama": r"(?!ft:)[^/]+:",
    "openai": r"gpt-(?!oss)|chatgpt-|o\d|ft:",
    "anthropic": r"claude-",
    "deepseek": r"deepseek-(?!ai/)",
    "gemini": r"gemini-",
}


def obvious_provider(model: str) -> str | None:
    """Whose model this is, if its bare name tells."""
    return next((name for name, pattern in _FAMILIES.items() if re.match(pattern, model)), None)


def keys_in(environ: Mapping[str, str]) -> list[str]:
    """Every provider's key that is set, as it would be sent: without the spaces or line end that came with it."""
    return [key for name in KEY_VARIABLES if (key := environ.get(name, "").strip())]
