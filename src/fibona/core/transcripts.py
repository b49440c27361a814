"""Every request of a run, as a tree of shared segments.

Each item extends a running hash that starts from the model, system prompt and tools. One lookup in it answers two
questions: is this signed reasoning in the place where it was given, and does a hand-built list merely extend an
earlier request? The second keeps the journal linear under an ordinary tool loop too.
"""

import json
from collections.abc import Sequence
from hashlib import blake2b

from fibona.core.events import Reply, Request, Started
from fibona.core.records import Item, Json, Prompt, Segment

BYTES_PER_TOKEN = 4
# Providers bill an image by its pixels and a document by its pages, not by their base64.
MEDIA_TOKENS = {"input_image": 1500, "input_file": 5000, "input_audio": 5000}

_canonical = json.JSONEncoder(sort_keys=True, ensure_ascii=False).encode


def _link(digest: bytes, item: Json) -> tuple[bytes, int]:
    """The hash after this item, and its estimated tokens."""
    data = _canonical(item).encode(errors="replace")
    tokens = len(data) // BYTES_PER_TOKEN
    for part in parts(item):
        if most := MEDIA_TOKENS.get(part["type"]):
            tokens -= max(sum(map(len, part.values())) // BYTES_PER_TOKEN - most, 0)
    return blake2b(digest + data, digest_size=16).digest(), tokens


def parts(item: Item) -> list[Item]:
    """The content parts of a message or a call's result."""
    content = item.get({"message": "content", "function_call_output": "output"}.get(item["type"], ""), [])
    return [{"type": "input_text", "text": content}] if isinstance(content, str) else content


class Transcripts:
    def __init__(self) -> None:
        self.prompts: dict[int, Prompt] = {}
        #: For each answered request, the segment of its reply.
        self.replies: dict[int, Segment] = {}
        self._self: Started | None = None
        self._roots: dict[str, Segment] = {}
        self._root_of: dict[int, Segment] = {}
        self._ends: dict[bytes, int] = {}
        self._signed: set[bytes] = set()

    def start(self, event: Started) -> None:
        self._self = event
        self._roots.clear()

    def fit(
        self, model: str, params: Item, plain: bool, base: int | None, items: Sequence[Item]
    ) -> tuple[int | None, list[Item]]:
        """Restate "request `base`, its reply, then `items`" on the latest base, less reasoning that is out of place."""
        root = self._root(model, params, plain)
        if base is not None and self._root_of[base].digest != root.digest:
            items, base = [*self.items(self.replies[base]), *items], None
        digest = root.digest if base is None else self.replies[base].digest
        kept: list[Item] = []
        for item in items:
            after, _ = _link(digest, item)
            if item["type"] != "reasoning" or after in self._signed:
                digest = after
                kept.append(item)
                if digest in self._ends:
                    base, kept = self._ends[digest], []
        return base, kept

    def ask(self, event: Request) -> None:
        params = event.params
        root = self._root_of[event.number] = self._root(event.model, params, event.plain)
        transcript = self._extend(root if event.base is None else self.replies[event.base], event.items)
        system, tools = self._frame(params, event.plain)
        options = params.get("effort"), params.get("max_output_tokens"), params.get("text")
        self.prompts[event.number] = Prompt(event.model, system, transcript, tools, *options)

    def answer(self, event: Reply) -> None:
        segment = self._extend(self.prompts[event.number].transcript, event.output)
        segment.tokens = max(segment.tokens, event.usage["input_tokens"] + event.usage["output_tokens"])
        self.replies[event.number] = segment
        self._ends[segment.digest] = event.number

    @staticmethod
    def items(segment: Segment) -> list[Item]:
        return [item for piece in segment.chain() for item in piece.items]

    def _extend(self, before: Segment, items: Sequence[Item]) -> Segment:
        digest, tokens = before.digest, before.tokens
        for item in items:
            digest, more = _link(digest, item)
            tokens += more
            if item["type"] == "reasoning":
                self._signed.add(digest)
        return Segment(before, items, tokens, digest)

    def _frame(self, params: Item, plain: bool) -> tuple[str | None, list[Item]]:
        assert self._self is not None
        tools = params.get("tools", [])
        return (params.get("instructions"), tools) if plain else (self._self.system, [self._self.tool, *tools])

    def _root(self, model: str, params: Item, plain: bool) -> Segment:
        key = repr((model, plain, params.get("instructions"), params.get("tools")))
        if key not in self._roots:
            assert self._self is not None
            # A signature is good only at the server that made it.
            server = [self._self.settings.get(name) for name in ("model", "base_url", "api")]
            root = {"type": "root", "model": [model, *server], "frame": self._frame(params, plain)}
            digest, tokens = _link(b"", root)
            self._roots[key] = Segment(None, (), tokens, digest)
        return self._roots[key]
