"""ReAct as a boot file: the model calls tools, this cell runs them, and the loop goes on until it answers in words.

fibona run --boot examples/react.py "Which file here is the largest?"
"""

import json

from fibona.kit import clip, sh


def tool(name, description, argument):
    parameters = {"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]}
    return {"type": "function", "name": name, "description": description, "parameters": parameters}


TOOLS = [tool("shell", "Run a shell command.", "command"), tool("read", "Read a text file.", "path")]


def act(call):
    try:
        arguments = json.loads(call.arguments)
        if call.name == "shell":
            return sh(arguments["command"]).output
        with open(arguments["path"], errors="replace") as file:
            return file.read()
    except Exception as error:  # An observation like any other.
        return repr(error)


messages = [me.task]
while True:
    reply = call_llm_api(messages, tools=TOOLS, instructions="Think, act with a tool, observe. Answer when you know.")
    calls = [item for item in reply.output if item.type == "function_call"]
    if not calls:
        quit(reply.output_text)
    results = [{"type": "function_call_output", "call_id": c.call_id, "output": clip(act(c), 8000)} for c in calls]
    messages += [*reply.output, *results]
