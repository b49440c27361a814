"""Skills and lessons as lines for the model. It reads their source and runs none of it."""

from __future__ import annotations

import ast
import re
from collections import Counter
from math import log

from fibona.kit import contents

# Of the first context. Past these, it has those that best match the task.
SKILLS_SHOWN, LESSON_CHARACTERS = 30, 4000


def summary(files: dict[str, str], task: str) -> str:
    skills, lessons = contents.skill_files(files), contents.lessons(files.get("lessons.md"))
    names = sorted(skills)
    if len(names) > SKILLS_SHOWN:
        scores = _scores([_searched(name, files[skills[name]]) for name in names], task)
        names = sorted(names[at] for at in _best(scores)[:SKILLS_SHOWN])
    room, kept = LESSON_CHARACTERS, []
    for at in _best(_scores(lessons, task)):
        if len(lessons[at]) < room:
            room -= len(lessons[at]) + 3
            kept.append(at)
    lines = [_line(name, skills[name], files) for name in names]
    lines += ["Lessons from earlier runs:", *(f"- {lessons[at]}" for at in sorted(kept))] if kept else []
    if more := len(skills) - len(names) + len(lessons) - len(kept):
        lines.append(f"{more} more skills and lessons: find them with skills.search(words).")
    if "kit.py" in files:
        lines.append('Your body replaces functions of the kit: see skills.source("kit.py").')
    return "\n".join(lines)


def search(files: dict[str, str], words: str, limit: int) -> list[str]:
    skills, lessons = list(contents.skill_files(files).items()), contents.lessons(files.get("lessons.md"))
    scores = _scores([*(_searched(name, files[path]) for name, path in skills), *lessons], words)
    best = [at for at in _best(scores)[:limit] if scores[at]]
    return [_line(*skills[at], files) if at < len(skills) else f"lesson: {lessons[at - len(skills)]}" for at in best]


def _searched(name: str, source: str) -> str:
    """The name counts thrice, and the skill's own function comes after its helpers."""
    start = max(source.find(f"def {name}("), 0)
    return f"{name} {name} {name} {source[start : start + 1200]}"


def _terms(text: str) -> list[str]:
    # The first letters of a word stand for its other forms too.
    return [word if word.isdigit() else word.removesuffix("s")[:5] for word in re.findall(r"[^\W_]+", text.lower())]


def _scores(texts: list[str], query: str) -> list[float]:
    """Rare words of the query count most, and repeats less and less."""
    wanted = set(_terms(query[:5000]))
    counts = [Counter(term for term in _terms(text) if term in wanted) for text in texts]
    spread = Counter(term for count in counts for term in count)
    return [sum(log(1 + len(texts) / spread[term]) * n / (n + 1) for term, n in count.items()) for count in counts]


def _best(scores: list[float]) -> list[int]:
    """Among equals, the later first."""
    return sorted(range(len(scores)), key=lambda at: (-scores[at], -at))


def _line(name: str, path: str, files: dict[str, str]) -> str:
    if not path.endswith(".py"):
        return f"skills.{name}()  # returns instructions: {contents.description(files[path]):.300}"
    try:
        module = ast.parse(files[path])
    except (SyntaxError, ValueError, RecursionError):
        return f'skills.{name}  # does not compile: see skills.source("{name}")'
    kinds = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef
    defined = {node.name: node for node in module.body if isinstance(node, kinds)}
    alias = re.search(rf"(?m)^{re.escape(name)} = (\w+)$", files[path])
    node = defined.get(alias[1] if alias else name)
    about = ((node and ast.get_docstring(node)) or ast.get_docstring(module) or "").partition("\n")[0]
    if node is None:
        call = f": a module with {', '.join(key for key in defined if key[0] != '_') or 'no functions'}"
    else:
        call = "(...)" if isinstance(node, ast.ClassDef) else f"({ast.unparse(node.args)})"
    head = f"{'await ' * isinstance(node, ast.AsyncFunctionDef)}skills.{name}{call}"
    return f"{head:.160}" + f"  # {about:.120}" * bool(about)
