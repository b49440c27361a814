"""An evolution as one page that needs no script and no network: the family tree, and score against cost."""

from html import escape

from fibona.lab.archive import Candidate, Evolution
from fibona.store.bodies import difference, patch
from fibona.ui.escapes import harmless
from fibona.ui.words import money

STYLE = """
:root { color-scheme: light dark; --start: #57606a; --kept: #1a7f37; --rejected: #cf222e; --pending: #9a6700 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 52rem; margin: 2rem auto; padding: 0 1rem }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #8881; padding: .6rem }
ul { list-style: none; padding-left: 1.2rem; border-left: 1px solid #8886 } li { margin: .6rem 0 }
.badge { color: #fff; border-radius: 1rem; padding: .1rem .6rem }
svg { width: 100%; font-size: 12px; fill: currentColor } line { stroke: #8885 }
"""
LEFT, TOP, WIDTH, HEIGHT = 50, 20, 640, 280


def report(evolution: Evolution) -> str:
    splits = ", ".join(f"{len(ids)} {name}" for name, ids in evolution.splits.items())
    final = evolution.final["text"] if evolution.final else "Not measured yet. Run the same command again to go on."
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Evolution {evolution.id}</title><style>{STYLE}</style>
<h1>Evolution {evolution.id}</h1>
<p>{_text(evolution.model)} on {_text(evolution.suite)}. Tasks: {splits}. Spent: {money(evolution.cost)}.
<h2>Final figure</h2><pre>{_text(final)}</pre>
<h2>Score against cost</h2>
<p>On the validation split. These scores did the choosing, so the best of them flatters.
{_plot([each for each in evolution.candidates if each.score is not None])}
<h2>Family tree</h2><ul>{_branch(evolution, evolution.candidates[0])}</ul>
</html>
"""


def _text(text: str) -> str:
    return escape(harmless(text))


def _branch(evolution: Evolution, candidate: Candidate) -> str:
    cost = money(candidate.cost) if candidate.cost else f"{candidate.tokens or 0:,.0f} tokens"
    figures = "" if candidate.score is None else f"{candidate.score:.0%}, {cost} an attempt"
    best = " <b>best</b>" * (candidate.id == evolution.best)
    old, new = ({} if candidate.parent is None else evolution.candidates[candidate.parent].tree), candidate.tree
    changes = "".join(line for path in difference(old, new) for line in patch(old, new, path))
    run = f" (run {_text(candidate.run)})" if candidate.run else ""
    children = "".join(_branch(evolution, each) for each in evolution.candidates if each.parent == candidate.id)
    return (
        f'<li><span class="badge" style="background: var(--{candidate.verdict})">{candidate.id} {candidate.verdict}'
        f"</span>{best} {figures}<br>{_text(candidate.summary)}<br><i>{_text(candidate.reason)}</i>"
        f"{changes and f'<details><summary>Changes{run}</summary><pre>{_text(changes)}</pre></details>'}"
        f"{children and f'<ul>{children}</ul>'}</li>"
    )


def _plot(candidates: list[Candidate]) -> str:
    priced = all(each.cost for each in candidates)
    costs = {each.id: (each.cost if priced else each.tokens) or 0 for each in candidates}
    most = 1.1 * max(costs.values(), default=0) or 1
    at = {
        each.id: (LEFT + WIDTH * costs[each.id] / most, TOP + HEIGHT * (1 - (each.score or 0))) for each in candidates
    }
    marks = []
    for share in (0, 0.25, 0.5, 0.75, 1):
        x, y = LEFT + WIDTH * share, TOP + HEIGHT * (1 - share)
        cost = money(most * share) if priced else f"{most * share:,.0f}"
        marks.append(f'<line x1="{LEFT}" y1="{y}" x2="{LEFT + WIDTH}" y2="{y}"/>')
        marks.append(f'<text x="{LEFT - 12}" y="{y + 4}" text-anchor="end">{share:.0%}</text>')
        marks.append(f'<text x="{x}" y="{TOP + HEIGHT + 24}" text-anchor="middle">{cost}</text>')
    for each in candidates:
        if each.parent in at:
            (x1, y1), (x2, y2) = at[each.parent], at[each.id]
            marks.append(f'<line x1="{x1:.0f}" y1="{y1:.0f}" x2="{x2:.0f}" y2="{y2:.0f}" stroke-width="2"/>')
    for each in candidates:
        x, y = at[each.id]
        marks.append(f'<circle cx="{x:.0f}" cy="{y:.0f}" r="10" fill="var(--{each.verdict})"/>')
        marks.append(f'<text x="{x:.0f}" y="{y + 4:.0f}" text-anchor="middle" fill="#fff">{each.id}</text>')
    unit = "dollars" if priced else "tokens"
    marks.append(f'<text x="{LEFT + WIDTH / 2}" y="{TOP + HEIGHT + 44}" text-anchor="middle">{unit} an attempt</text>')
    box = f"0 0 {WIDTH + 2 * LEFT} {TOP + HEIGHT + 50}"
    return f'<svg viewBox="{box}" role="img" aria-label="Pass rate against {unit}">{"".join(marks)}</svg>'
