"""The user's settings for git and for package indexes, copied for a guest without the credentials beside them."""

import os
from collections.abc import Mapping

from . import gitconfig
from .environment import CERTIFICATES, holds_secret
from .gitconfig import read_text
from .policy import Policy

GIT = {
    *("user.name", "user.email", "author.name", "author.email", "committer.name", "committer.email"),
    *("init.defaultbranch", "core.autocrlf", "core.eol", "safe.directory", "http.proxy", "http.sslcainfo"),
}
PIP = {
    *("index-url", "extra-index-url", "no-index", "find-links", "trusted-host", "proxy", "cert", "timeout"),
    *("retries", "constraint", "disable-pip-version-check"),
}
NPM = {"registry", "proxy", "https-proxy", "noproxy", "cafile", "ca", "ca[]", "strict-ssl"}
#: Paths that a guest cannot use, and what is for publishing rather than installing.
NOT_UV = ("cache-dir", "publish-", "trusted-publishing", "keyring-provider")
PATH_VARIABLES = {*CERTIFICATES, "PIP_FIND_LINKS", "PIP_CONSTRAINT", "PIP_INDEX_URL", "UV_FIND_LINKS", "JAVA_HOME"}


def copy(policy: Policy, home: str, git_folder: str, target: str) -> tuple[dict[str, str], list[str]]:
    """Writes them under `target`. Returns the variables that point there, and the paths that the settings name."""
    environ = policy.environ
    config = environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    sources = [environ["GIT_CONFIG_GLOBAL"]] if "GIT_CONFIG_GLOBAL" in environ else []
    sources = sources or [f"{config}/git/config", f"{home}/.gitconfig"]
    git = [entry for source in sources for entry in gitconfig.effective(source, home, git_folder)]
    pip = _pip([f"{home}/.pip/pip.conf", f"{config}/pip/pip.conf", environ.get("PIP_CONFIG_FILE", "")])
    uv = read_text(environ.get("UV_CONFIG_FILE") or f"{config}/uv/uv.toml").splitlines(keepends=True)
    files = {
        "git/config": gitconfig.write([entry for entry in git if entry[0] in GIT]),
        # Without it, `git add -A` would commit what the user ignores everywhere.
        "git/ignore": read_text(gitconfig.expand(dict(git).get("core.excludesfile", "git/ignore"), config, home)),
        "pip/pip.conf": pip,
        "uv/uv.toml": "".join(line for line in uv if not line.lstrip().startswith(NOT_UV)),
        "npmrc": _npm(environ, home),
    }
    for name, text in files.items():
        if text:
            os.makedirs(os.path.dirname(path := f"{target}/{name}"), exist_ok=True)
            with open(path, "wb") as file:
                file.write(os.fsencode(without_secrets(text, policy)))
    values = [value for name, value in environ.items() if name.upper() in PATH_VARIABLES]
    words = " ".join([*values, pip, files["npmrc"], dict(git).get("http.sslcainfo", "")]).replace("=", " ").split()
    paths = [word.removeprefix("file://") for word in words if word.startswith(("/", "file:///")) and word[1:2] != "/"]
    return {"XDG_CONFIG_HOME": target, "NPM_CONFIG_USERCONFIG": f"{target}/npmrc"}, paths


def without_secrets(text: str, policy: Policy) -> str:
    return "".join(line for line in text.splitlines(keepends=True) if not holds_secret(line, policy.secrets))


def _pip(paths: list[str]) -> str:
    sections: dict[str, dict[str, str]] = {}
    for path in paths:
        section: dict[str, str] = {}
        name = ""
        for line in read_text(path).splitlines():
            if line.startswith("["):
                section = sections.setdefault(line.strip(), {})
            elif line[:1].isalpha():
                name = line.replace(":", "=").partition("=")[0].strip().lower().replace("_", "-")
                section[name] = line[len(name) :]
            elif line[:1].isspace() and name in section:
                section[name] += "\n" + line
    return "".join(
        f"{header}\n" + "".join(f"{name}{rest}\n" for name, rest in section.items() if name in PIP)
        for header, section in sections.items()
    )


def _npm(environ: Mapping[str, str], home: str) -> str:
    variables = {name.upper(): value for name, value in environ.items()}
    lines = read_text(variables.get("NPM_CONFIG_USERCONFIG") or f"{home}/.npmrc").splitlines()
    pairs = [(name.strip(), value.strip()) for name, _, value in (line.partition("=") for line in lines)]
    kept = [(name, value) for name, value in pairs if name in NPM or (name[:1] == "@" and name.endswith(":registry"))]
    registries = [value for name, value in kept if name.endswith("registry")] + [
        variables.get("NPM_CONFIG_REGISTRY", "")
    ]
    # A private registry cannot be read without its token. The public one's token is for publishing.
    hosts = {url.partition("//")[2].partition("/")[0] for url in registries} - {"", "registry.npmjs.org"}
    kept += [(name, value) for name, value in pairs if name.startswith("//") and name[2:].partition("/")[0] in hosts]
    return "".join(f"{name}={value}\n" for name, value in kept)
