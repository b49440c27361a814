"""Which of the host's environment variables a guest gets."""

from collections.abc import Iterable

from .policy import Policy

CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *("GIT_SSL_CAINFO", "NIX_SSL_CERT_FILE", "PIP_CERT", "NPM_CONFIG_CAFILE", "CARGO_HTTP_CAINFO"),
)
#: In upper case; proxies and npm's settings come in either.
ALLOWED = {
    *CERTIFICATES,
    *("PATH", "LANG", "LANGUAGE", "TZ", "TERM", "USER", "LOGNAME", "SHELL", "LD_LIBRARY_PATH", "LOCALE_ARCHIVE"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL"),
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_NO_INDEX", "PIP_FIND_LINKS", "PIP_TRUSTED_HOST", "PIP_PROXY"),
    *("PIP_TIMEOUT", "PIP_DEFAULT_TIMEOUT", "PIP_RETRIES", "PIP_CONSTRAINT", "PIP_DISABLE_PIP_VERSION_CHECK"),
    *("UV_INDEX", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_INSECURE_HOST", "UV_NATIVE_TLS"),
    *("UV_SYSTEM_CERTS", "UV_HTTP_TIMEOUT", "UV_OFFLINE", "GOPROXY", "GOSUMDB", "GONOSUMDB", "GOPRIVATE"),
    *("NPM_CONFIG_REGISTRY", "NPM_CONFIG_PROXY", "NPM_CONFIG_HTTPS_PROXY", "NPM_CONFIG_NOPROXY"),
    *("NPM_CONFIG_STRICT_SSL", "COREPACK_NPM_REGISTRY"),
    *("PYENV_ROOT", "PYENV_VERSION", "NVM_DIR", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "JAVA_HOME", "GOROOT"),
}
ALLOWED_PREFIXES = ("LC_", "UV_INDEX_")
#: Where the user's own settings are. Only for a guest that has the real home folder.
HOMELY = {
    *("HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "CARGO_HOME"),
    *("PIP_CONFIG_FILE", "UV_CONFIG_FILE", "NPM_CONFIG_USERCONFIG", "GIT_CONFIG_GLOBAL"),
}


def holds_secret(text: str, secrets: Iterable[str]) -> bool:
    # Local servers take stand-ins such as "ollama" or "EMPTY", which turn up in innocent places.
    return any(len(secret) >= 8 and secret in text for secret in secrets)


def inherited(policy: Policy, *, real_home: bool) -> dict[str, str]:
    names = ALLOWED | HOMELY if real_home else ALLOWED
    return {"PATH": "/usr/local/bin:/usr/bin:/bin"} | {
        name: value
        for name, value in policy.environ.items()
        if (name.upper() in names or name.startswith(ALLOWED_PREFIXES)) and not holds_secret(value, policy.secrets)
    }
