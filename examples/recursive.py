"""A recursive language model: the document stays in a variable, and the model queries it through smaller calls.

fibona run --boot examples/recursive.py "What is the vault's code? Use document.txt."
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fibona.kit import context

document = Path("document.txt").read_text(errors="replace")
READER = "Answer the question from the text alone, briefly, with a quote. If the text does not help, say only NOTHING."


def ask(question, text, size=100_000, overlap=500):
    """The answer from a text of any length: each piece is asked, and then their answers are, in the same way."""
    if len(text) <= size:
        return call_llm_api([text, f"Question: {question}"], instructions=READER).output_text.strip()
    pieces = [text[start : start + size] for start in range(0, len(text), size - overlap)]
    with ThreadPoolExecutor(8) as pool:
        found = [answer for answer in pool.map(lambda piece: ask(question, piece), pieces) if answer != "NOTHING"]
    # Each answer is cut to a tenth of a piece, so that every level is shorter than the one below.
    return ask(question, "\n\n".join(answer[: size // 10] for answer in found)) if found else "NOTHING"


me.notes = (
    f"`document` has {len(document):,} characters: never print it whole. Slice or search it with code, and use "
    "ask(question, text) to have text of any length read. That costs what the text does, so narrow it down first."
)
call_me(context(f"It begins:\n{document[:500]}"))
