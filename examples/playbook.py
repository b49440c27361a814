"""A playbook that grows: after each task the model reflects on its cells, and later runs start with what it learned.

fibona run --boot examples/playbook.py "Run the tests."
fibona body show
"""

from fibona.kit import clip, context, skills

REFLECT = """You review an agent's finished run. Reply with up to three lines, and nothing else:
ADD: a short lesson that would have saved steps, is not in the playbook, and will hold for other tasks
DROP: a lesson of the playbook, word for word, that this run proved wrong"""


def finish(result):
    """Reflect on this run, bring the playbook up to date, and quit."""
    cells = [f"{cell.code}\n-> {clip(cell.error or cell.output, 600)}" for cell in history[1:][-30:]]
    run = [f"Task: {me.task}\nResult: {result}", f"Playbook: {skills.lessons}", *cells]
    for line in call_llm_api(run, instructions=REFLECT).output_text.splitlines():
        verb, _, lesson = (part.strip() for part in line.partition(":"))
        if verb == "ADD" and lesson:
            skills.remember(lesson)
        elif verb == "DROP" and lesson in skills.lessons:
            skills.forget(lesson)
    quit(result)


me.notes = "End the task with finish(result), not quit: it keeps what this run has taught."
call_me(context())  # It shows the body's lessons, which are the playbook.
