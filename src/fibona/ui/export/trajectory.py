"""Harbor's Agent Trajectory Interchange Format. A reply is a step, and the cell that it wrote is its observation."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

from fibona import __version__
from fibona.core import events
from fibona.core.budget import Budget, Limits
from fibona.core.identity import TOOL_NAME
from fibona.core.ledger import Cell, Ledger
from fibona.core.records import Item, Json, Usage, prose
from fibona.core.transcripts import parts

VERSION = "ATIF-v1.7"
NOTES = (
    "Cells build each model input, so the steps are not a transcript: `fibona show RUN --request N` prints what "
    "request N sent. A step with llm_call_count 0 is a cell that no reply wrote."
)


def write(past: Sequence[events.Event]) -> str:
    start, trajectory = past[0], _Steps(Ledger(past))
    assert isinstance(start, events.Started)
    budget = Budget(Limits())
    for event in past:
        budget.count(event)
        trajectory.add(event)
    steps = [{"step_id": number, **step} for number, step in enumerate(trajectory.steps, 1)]
    totals = {f"total_{name}": value for name, value in _metrics(budget.usage, budget.cost).items()}
    tool = {"type": "function", "function": {name: value for name, value in start.tool.items() if name != "type"}}
    end = past[-1]
    document = {
        "schema_version": VERSION,
        "session_id": start.run,
        "agent": {
            "name": "fibona",
            "version": __version__,
            "model_name": start.model,
            "tool_definitions": [tool],
            "extra": {"identity": start.identity, "sandbox": start.sandbox},
        },
        "steps": steps,
        "notes": NOTES,
        "final_metrics": {**totals, "total_steps": len(steps)},
        "extra": {"status": end.status, "result": end.result} if isinstance(end, events.End) else {},
    }
    return json.dumps(document, indent=1) + "\n"


class _Steps:
    def __init__(self, ledger: Ledger) -> None:
        self.steps: list[Item] = []
        self._ledger = ledger
        self._requests: dict[int, events.Request] = {}
        #: For each wake, the step of its last reply; and for each call of a cell's own tools, the step that made it.
        self._of_wake: dict[int, Item] = {}
        self._of_call: dict[str, Item] = {}

    def add(self, event: events.Event) -> None:
        match event:
            case events.Started() if not event.resumed or event.former:
                self._step("system", event.time, event.system)
            case events.Message(kind="question" | "result"):
                self._step("agent", event.time, event.text, llm_call_count=0, extra={"kind": event.kind})
            case events.Message():
                text = "\n\n".join(filter(None, [event.text, event.about]))
                self._step("user", event.time, text, extra={"kind": event.kind})
            case events.Request():
                self._requests[event.number] = event
                for item in event.items:
                    if item["type"] == "function_call_output" and (step := self._of_call.pop(item["call_id"], None)):
                        _observe(step, item["call_id"], "\n".join(part.get("text", "") for part in parts(item)))
            case events.Reply():
                self._reply(event, self._requests[event.number])
            case events.CellStarted():
                self._cell(self._ledger.cells[event.n])

    def _step(self, source: str, time: float, message: str, **fields: Json) -> Item:
        timestamp = datetime.fromtimestamp(time, UTC).isoformat()
        self.steps.append({"timestamp": timestamp, "source": source, "message": message, **_given(fields)})
        return self.steps[-1]

    def _reply(self, reply: events.Reply, request: events.Request) -> None:
        calls = [_call(item) for item in reply.output if item["type"] == "function_call"]
        extra = {"request": reply.number, "wake": reply.wake, "cell": request.n, "rejected": reply.rejected}
        self._of_wake[reply.wake] = step = self._step(
            "agent",
            request.time + reply.seconds,
            prose(reply.output),
            model_name=request.model,
            reasoning_effort=request.params.get("effort"),
            tool_calls=calls or None,
            metrics=_metrics(reply.usage, reply.cost),
            llm_call_count=1,
            extra={"call": "call_llm_api" if reply.plain else "call_me", **_given(extra)},
        )
        self._of_call |= {call["tool_call_id"]: step for call in calls if call["function_name"] != TOOL_NAME}

    def _cell(self, cell: Cell) -> None:
        start = cell.start
        step = self._of_wake.get(start.by or 0, {})
        ours = (call for call in step.get("tool_calls", []) if call["function_name"] == TOOL_NAME)
        # Under --confirm the user may have edited the cell, and then it is not what the reply asked for.
        if (call := next((call for call in ours if call["arguments"].get("code") == start.code), None)) is None:
            arguments = {"code": start.code, "summary": start.summary}
            call = {"tool_call_id": f"cell-{cell.n}", "function_name": TOOL_NAME, "arguments": arguments}
            step = self._step("agent", start.time, "", tool_calls=[call], llm_call_count=0)
        extra = _given({"cell": cell.n, "origin": start.origin, "failure": cell.end and cell.end.failure})
        _observe(step, call["tool_call_id"], "\n".join(filter(None, [cell.output, cell.error])), extra=extra)


def _observe(step: Item, call: str, content: str, **fields: Json) -> None:
    results = step.setdefault("observation", {"results": []})["results"]
    results.append({"source_call_id": call, "content": content, **fields})


def _call(item: Item) -> Item:
    try:
        arguments = json.loads(item["arguments"], parse_constant=str)
    except (ValueError, RecursionError):
        arguments = None
    arguments = arguments if isinstance(arguments, dict) else {"text": item["arguments"]}
    return {"tool_call_id": item["call_id"], "function_name": item["name"], "arguments": arguments}


def _metrics(usage: Usage, cost: float | None) -> Item:
    tokens = {"prompt_tokens": usage["input_tokens"], "completion_tokens": usage["output_tokens"]}
    return _given({**tokens, "cached_tokens": usage["cached_tokens"], "cost_usd": cost})


def _given(fields: Item) -> Item:
    return {name: value for name, value in fields.items() if value is not None}
