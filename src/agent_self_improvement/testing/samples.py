"""Small records to test with."""

from collections.abc import Sequence
from typing import Any

from agent_self_improvement.contracts.artifacts import (
    BACKSTORY,
    EXAMPLES,
    Artifact,
    Blueprint,
    ChangeSet,
    ExampleSet,
    Ranking,
    SystemMessage,
)
from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.events import ToolCalled
from agent_self_improvement.contracts.ids import CaseId, ProposalId, RunId
from agent_self_improvement.contracts.llm import ToolCall
from agent_self_improvement.contracts.proposals import Proposal
from agent_self_improvement.contracts.runs import Run


def case(text: str, expected: Any = "yes", **fields: Any) -> Case:
    content = CaseContent(input=text, expected=expected)
    defaults = {"id": CaseId.of(content.stamp), "split": "learn", "group": content.opening}
    return Case(**{**dict(content), **defaults, **fields})


def blueprint(backstory: str = "Be brief.", **artifacts: Artifact) -> Blueprint:
    return Blueprint({BACKSTORY: SystemMessage(text=backstory), **artifacts})


def with_examples(cases: Sequence[Case], count: int, ranking: Ranking | None = None) -> Blueprint:
    examples = ExampleSet(cases=tuple(each.ref for each in cases), count=count, ranking=ranking)
    return Blueprint({**blueprint().artifacts, EXAMPLES: examples}, tuple(cases))


def run(output: str = "", calls: Sequence[ToolCall] = (), **fields: Any) -> Run:
    events = tuple(ToolCalled(step="agent", call=each) for each in calls)
    defaults = {"id": RunId.random(), "version": 1, "version_id": blueprint().id, "input": "Hello"}
    return Run(**{**defaults, "status": "completed", "output": output, "events": events, **fields})


def proposal(backstory: str = "Be kind.", **fields: Any) -> Proposal:
    change = ChangeSet(changes={BACKSTORY: SystemMessage(text=backstory)})
    defaults = {"id": ProposalId.random(), "base": blueprint().id, "author": "operator", "rationale": "A kinder tone."}
    return Proposal(**{**defaults, "change": change, "risk": "medium", **fields})
