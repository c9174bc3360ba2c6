from pydantic import JsonValue, field_validator

from agent_self_improvement.contracts.components.workflow import Node, Outline, PythonText, StepContext
from agent_self_improvement.text.python_source import parse_python


class CodeNode(Node):
    """Sandboxed Python that sees what templates see. The output is its last expression, or else what it printed."""

    code: PythonText

    @field_validator("code")
    @classmethod
    def _parses(cls, code: str) -> str:
        parse_python(code)
        return code

    def outline(self) -> Outline:
        return Outline(runs_code=True)

    async def run(self, context: StepContext) -> JsonValue:
        return await context.execute(self.code)
