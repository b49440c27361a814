"""Markdown, code and diffs as trees. A tree is a string, which is always text, or `[tag, attributes, *trees]`."""

import json
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, Operator, String

from fibona.core.records import Json

Tree = Json
# Pygments takes about a second for this much.
MOST_HIGHLIGHTED = 200_000
# A model names the language of a fence, and some rarely used lexers can take minutes over a line.
LANGUAGES = {"python", "py", "javascript", "js", "json", "bash", "sh", "sql", "toml", "yaml"}
DEEPEST = 30
KINDS = {
    Comment: "comment",
    Keyword: "keyword",
    Operator.Word: "keyword",
    String: "string",
    Number: "number",
    Name.Builtin: "name",
    Name.Function: "name",
    Name.Class: "name",
    Name.Tag: "name",
}
#: The ways in which a cell hands over, which are what a reader looks for.
HAND_OVERS = ("call_me", "quit", "set_next_cell")
DIFF_LINES = {"+": "added", "-": "removed", "@": "comment"}
# The parser drops all that follows a block nested too deeply, which by default is a list of ten levels.
MARKDOWN = MarkdownIt("commonmark", {"html": False, "maxNesting": 100})
MARKDOWN.enable(["table", "strikethrough"]).disable("image")


def code(text: str, language: str) -> list[Tree]:
    if len(text) > MOST_HIGHLIGHTED or language not in LANGUAGES:
        return [text]

    def kind(token: tuple[int, Json, str]) -> str | None:
        if token[2] in HAND_OVERS and token[1] in Name:
            return "hand-over"
        return next((name for family, name in KINDS.items() if token[1] in family), None)

    tokens = get_lexer_by_name(language).get_tokens_unprocessed(text)
    runs = ((name, "".join(t[2] for t in run)) for name, run in groupby(tokens, kind))
    return [["span", {"class": name}, piece] if name else piece for name, piece in runs]


def block(text: str, language: str) -> Tree:
    return ["pre", {}, *code(text, language)]


def data(value: Json) -> list[Tree]:
    return code(json.dumps(value, indent=2, ensure_ascii=False), "json")


def diff(patch: str) -> list[Tree]:
    return [["div", {"class": DIFF_LINES.get(line[:1], "")}, line or " "] for line in patch.splitlines()]


def prose(text: str) -> list[Tree]:
    tokens = MARKDOWN.parse(text) if len(text) <= MOST_HIGHLIGHTED else []
    # The parser bounds the nesting of blocks, but not of emphasis.
    if not tokens or any(inner.level > DEEPEST for token in tokens for inner in token.children or ()):
        return [["pre", {}, text]] if text else []
    return [_tree(node) for node in SyntaxTreeNode(tokens).children]


def _tree(node: SyntaxTreeNode) -> Tree:
    children = [_tree(child) for child in node.children]
    match node.type:
        case "text":
            return node.content
        case "softbreak" | "hardbreak":
            return ["br", {}]
        case "code_inline":
            return ["code", {}, node.content]
        case "fence" | "code_block":
            return block(node.content.rstrip("\n"), node.info.strip())
        case "link":
            # In sight and not to be clicked: an address can carry off whatever a cell has read.
            return ["span", {}, *children, *[f" ({node.attrs['href']})"] * (node.markup != "autolink")]
        case "heading":
            return ["h4", {}, *children]
        case "ordered_list":
            return ["ol", {"start": node.attrs.get("start", 1)}, *children]
    return [node.tag or "span", {}, *children]
