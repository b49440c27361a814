"""What a failed attempt means, and so who can put it right. The body decides; the status alone misleads."""

import json
import re
import time
from collections.abc import Collection, Mapping
from typing import Literal

from fibona.core.records import Json
from fibona.errors import FibonaError, InputRefused, Overflow, ProviderError

#: What reading JSON of the wrong shape raises.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)

#: `passing`: try again. `flaw`: the model wrote a bad call. `overflow`, `input`: for a cell. `fatal`: for the user.
Kind = Literal["passing", "flaw", "overflow", "input", "fatal"]

_LONGEST_WAIT = 120
_KEY = "Check the key, then resume."
_MONEY = "Add credit or raise the spending limit at the provider, then resume."
_MODEL = "Check --model, --base-url and --api."

# The first that matches decides. Left as text: most runs never need them compiled.
_WORDINGS: tuple[tuple[Kind, str, str], ...] = (
    (
        "fatal",
        _MONEY,
        r"insufficient_quota|billing_hard_limit|credit_balance_exhausted|spend_limit_(exceeded|reached)|billing_error"
        r"|organization_usage_limit_exceeded|credit balance is too low|reached your specified.{0,40}usage limits",
    ),
    ("flaw", "", r"tool_use_failed|error parsing tool call|failed to parse tool call"),
    (
        "overflow",
        "",
        r"context_length_exceeded|exceeds the context window|maximum context length|prompt is too long"
        r"|request.too.large|input token count.{0,40}exceeds the maximum|exceeds the available context size"
        r"|exceeded max context length|exceed context limit|maximum prompt length",
    ),
    ("input", "", r"bound to a different conversation|without its required|item with id.{0,120}not found"),
    ("fatal", _KEY, r"api key not valid|api_key_invalid|invalid.api.key|incorrect api key|authentication_error"),
    (
        "fatal",
        _MODEL,
        r"model_not_found|model not exist|not a valid model|unknown model|invalid model"
        r"|model \S+ (does not exist|(is |was )?not found)|does not support tools",
    ),
)
_EFFORT = r"\beffort\b|reasoning_effort|does not support thinking|thinking.{0,40}not supported"
_PASSING = r"overloaded|rate.?limit|server_error|api_error|timeout|unavailable"
_WINDOW = (
    r"maximum (?:context|prompt) length (?:is|of) ([\d,]+)|> ([\d,]+)|tokens allowed \(?([\d,]+)"
    r"|context size \(([\d,]+)|context window of ([\d,]+)"
)


class Fault(Exception):
    """One attempt gave no completion."""

    def __init__(
        self, kind: Kind, message: str, advice: str = "", *, wait: float | None = None, billed: bool = False
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.advice = advice
        #: How long the provider asks us to wait.
        self.wait = wait
        #: Whether the model may have worked on the request.
        self.billed = billed

    def error(self, who: str, attempts: int) -> FibonaError:
        """What to raise when there will be no further attempt."""
        if self.kind == "overflow":
            stated = re.search(_WINDOW, self.message)
            digits = stated[stated.lastindex or 0].replace(",", "") if stated else ""
            return Overflow(f"The input is too long: {self.message}\nSend less.", int(digits or 0) or None)
        if self.kind == "input":
            return InputRefused(f"{who} refused the input: {self.message}")
        if self.kind == "passing":
            advice = self.advice or "Check the network and the provider's status, then resume."
            return ProviderError(f"{who} failed {attempts} times in a row: {self.message}\n{advice}")
        return ProviderError(f"{who} cannot be used: {self.message}\n{self.advice}".rstrip())


def classify(status: int, body: bytes | Json, headers: Mapping[str, str], params: Collection[str] = ()) -> Fault:
    """`status` is 200 for an error inside a reply. `headers` has lower-case names; `params` are the operator's."""
    error = _unwrap(body)
    said = str(error.get("message") or error.get("detail") or error or "no message")
    if isinstance(metadata := error.get("metadata"), dict) and metadata.get("raw"):
        said += f" ({metadata['raw']})"
    said = " ".join(said[:2000].split())
    labels = " ".join(str(error.get(name) or "")[:500] for name in ("code", "type", "status", "param", "details"))
    in_reply = status == 200
    message = said if in_reply else f"{said} (HTTP {status})"
    if in_reply:
        status = _implied_status(error, labels)

    wait = _asked_wait(headers)
    kind, advice = _meaning(status, f"{said} {labels}".lower(), params, wait)
    match headers.get("x-should-retry"):
        case "true" if kind != "overflow":
            kind = "passing"
        case "false" if kind == "passing":
            kind, advice = "fatal", "The provider asks not to try again now. Resume later."
    if kind == "passing" and wait and wait > _LONGEST_WAIT:
        kind, advice = "fatal", f"The provider asks for a wait of {wait:.0f} s. Resume after that."
    return Fault(kind, message, advice, wait=wait, billed=in_reply or kind == "flaw")


def _meaning(status: int, text: str, params: Collection[str], wait: float | None) -> tuple[Kind, str]:
    for kind, advice, pattern in _WORDINGS:
        if re.search(pattern, text):
            return kind, advice
    if status in (408, 409, 429) or status >= 500 or (status == 402 and wait is not None):
        return "passing", ""
    if status == 413:
        return "overflow", ""
    if status in (400, 415, 422):
        if re.search(_EFFORT, text):
            return "fatal", "Resume with another --effort and --min-effort, or with none."
        if name := next((name for name in params if re.search(rf"\b{re.escape(name.lower())}\b", text)), None):
            return "fatal", f"Change or drop --param {name}."
        return "input", ""
    if status == 404 and re.search(r"support (image|audio|file)", text):
        return "input", ""  # OpenRouter: "No endpoints found that support image input".
    if 300 <= status < 400:
        return "fatal", "Redirects are not followed, since the key would follow too. Give the final URL as --base-url."
    advices = {401: _KEY, 402: _MONEY, 403: _KEY, 404: _MODEL, 405: _MODEL, 407: "Check the proxy's credentials."}
    return "fatal", advices.get(status, "Put that right, then resume.")


def _unwrap(body: bytes | Json) -> dict[str, Json]:
    if isinstance(body, bytes):
        try:
            body = json.loads(body)
        except MALFORMED:
            body = re.sub(r"<[^<>]*>", " ", body[:4000].decode(errors="replace"))
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict) and (isinstance(body.get("error"), dict) or not body.get("message")):
        body = body.get("error") or body
    return body if isinstance(body, dict) else {"message": str(body).strip() or "no message"}


def _implied_status(error: Mapping[str, Json], labels: str) -> int:
    for name in ("status_code", "code", "status"):
        if re.fullmatch(r"[45][0-9][0-9]", str(error.get(name))):
            return int(error[name])
    return 400 if re.search("invalid|policy|content_filter", labels) and not re.search(_PASSING, labels) else 500


def _asked_wait(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", headers.get(name, "").strip()):
            return float(headers[name]) / per_second
    if "retry-after" not in headers:
        return None
    from email.utils import parsedate_to_datetime

    try:
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    except MALFORMED:
        return None
