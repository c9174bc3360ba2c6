"""The server's names for the arguments and methods that messages suggest. They suit both the page and the API."""

import json
from typing import Any

from fastapi.responses import JSONResponse
from pydantic_core import to_json

from agent_self_improvement._util.advice import AdviceTranslator

NAMES = {
    "backstory": "a backstory",
    "encoding": "the encoding field",
    "estimate": "the estimate option",
    "expected": "the expected field",
    "input": "the input field",
    "insight": "the insight",
    "keep_version": "the option to keep its version",
    "max_calls": "the limit on model calls",
    "max_usd": "the limit on dollars",
    "name": "a name",
    "settings": "settings",
    "share": "the share option",
    "sheet": "the sheet field",
    "user": "the user",
    "variables": "vars",
    "workflow": "a workflow",
    "agent.cases.doubted()": "the command line's list of suspect labels",
    "agent.cases.edit()": "Edit in the Cases view",
    "agent.improve(refit=True)": "a refit",
    "agent.memory.held()": "the Memory view",
    "agent.propose()": "the command line's `asi propose`",
    "agent.restore()": "the command line's `asi restore`",
    "agent.trials.stop()": "Stop in the Versions view",
}

for_server = AdviceTranslator(NAMES, lambda name, value: f"{name} {json.dumps(value)}")


class WordedResponse(JSONResponse):
    def render(self, content: Any) -> bytes:
        return to_json(for_server.in_json(content), inf_nan_mode="null")
