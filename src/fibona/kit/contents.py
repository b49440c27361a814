"""The formats of a body's files: lessons, the sections of kit.py, and folders in the Agent Skills format."""

from __future__ import annotations

import os
import re

LESSON_CHARACTERS = 2000
_ITEM = r"(?m)^(?:[-*+]|\d+[.)]) +"
_SECTION = "# --- skills.save: "


def skill_files(files: dict[str, str]) -> dict[str, str]:
    """The name of each skill, with its main file. Code wins over a folder of the same name."""
    found = (re.fullmatch(r"skills/([^/]+)(?:\.py|/SKILL\.md)", path) for path in sorted(files, reverse=True))
    return {match[1].replace("-", "_"): match[0] for match in found if match}


def lessons(text: str | None) -> list[str]:
    """The items of a Markdown list. Paragraphs count too, since a person may have written the file."""
    pieces = re.split(rf"{_ITEM}|^#.*$|\n[ \t]*\n(?=[^\s\-*+#\d])", text or "")
    return [piece.strip().replace("\n  ", "\n") for piece in pieces if piece.strip()]


def _item(lesson: str) -> str:
    return "- {}\n".format(lesson.replace("\n", "\n  "))


def with_lesson(text: str | None, lesson: str) -> str | None:
    if lessons(_item(lesson))[0] in lessons(text):
        return text
    return (text.rstrip("\n") + "\n" if text else "") + _item(lesson)


def without_lesson(text: str | None, lesson: str) -> str | None:
    return "".join(_item(other) for other in lessons(text) if other != lesson) or None


def sections(text: str | None) -> dict[str, str]:
    """kit.py by the function that each part replaces. What was written as a whole is under the empty name."""
    head, *rest = re.split(rf"(?m)^{_SECTION}(\w+)\n", text or "")
    return {"": head, **dict(zip(rest[::2], rest[1::2], strict=True))}


def with_section(text: str | None, name: str, source: str | None) -> str | None:
    parts = {**sections(text), name: source or ""}
    headed = (f"{_SECTION}{key}\n" * bool(key) + part.strip() + "\n" for key, part in parts.items() if part.strip())
    return "\n\n".join(headed) or None


def description(skill: str) -> str:
    """From the front matter of a SKILL.md: a YAML scalar, which may be quoted, folded or on several lines."""
    front = re.match(r"\s*---[ \t]*\n(.*?)\n---", skill, re.DOTALL)
    field = front and re.search(r"(?im)^description:[ \t]*(?:[>|][-+]?)?(.*(?:\n(?:[ \t].*)?)*)", front[1])
    words = " ".join((field[1] if field else skill[front.end() if front else 0 :][:300]).split())
    return words[1:-1] if words[:1] in ("'", '"') and words[-1] == words[0] else words


def unpack(files: dict[str, str], paths: list[str]) -> str:
    """A skill's instructions. Its other files are written to a temporary folder, so that its scripts can run."""
    main, *others = paths
    if not others:
        return files[main]
    from tempfile import mkdtemp

    folder, names = mkdtemp(prefix="skill-"), [path.removeprefix(main.removesuffix("SKILL.md")) for path in paths]
    for path, name in zip(paths, names, strict=True):
        os.makedirs(os.path.dirname(target := os.path.join(folder, name)), exist_ok=True)
        with open(target, "w", encoding="utf-8") as file:
            file.write(files[path])
        if files[path].startswith("#!"):
            os.chmod(target, 0o755)
    return f"This skill's files are in {folder}: {', '.join(names[1:41])}\n\n{files[main]}"
