"""Replays τ-bench's 200 recorded airline conversations through our rollout and the `state` scorer.

    python -m benchmarks.tau_airline FOLDER

The folder holds gpt-4o-airline.json and the package tau_bench. The recordings play both the agent and the user.
"""

import json
import sys
import tempfile
from pathlib import Path

from agent_self_improvement import Agent
from agent_self_improvement.contracts import LlmReply, Message, ToolCall, Usage

TRIALS, ROLES = 4, ("user", "assistant")


class Airline:
    def __init__(self):
        from tau_bench.envs.airline.data import load_data

        self.data, self.done = load_data(), False

    @staticmethod
    def tools():
        return [tool.get_info() for tool in _tools().values()]

    def call(self, name, arguments):
        self.done |= name == "transfer_to_human_agents"
        try:
            return _tools()[name].invoke(self.data, **arguments)
        except Exception as error:  # τ-bench shows every error to the agent.
            return f"Error: {error}"

    def state(self):
        return self.data


def _tools():
    from tau_bench.envs.airline.tools import ALL_TOOLS

    return {tool.get_info()["function"]["name"]: tool for tool in ALL_TOOLS}


class Recordings:
    """A task's nth conversation gets its nth trial. One that τ-bench cut off never ends, and meets our limit too."""

    def __init__(self, trials):
        self.waiting, self.playing = trials, {}

    async def complete(self, request):
        rollout, role = request.cache.name.partition("/")[0], request.model.partition(":")[2]
        if rollout not in self.playing:  # The user speaks first, and its system message ends with the scenario.
            trial = next(it for it in self.waiting if request.messages[0].text.endswith(_scenario(it)))
            self.waiting.remove(trial)
            self.playing[rollout] = {who: iter([it for it in trial["traj"] if it["role"] == who]) for who in ROLES}
        line = next(self.playing[rollout][role], {"content": "(The recording has ended.)"})
        calls = [
            ToolCall(id=it["id"], name=it["function"]["name"], arguments=json.loads(it["function"]["arguments"]))
            for it in line.get("tool_calls") or ()
        ]
        return LlmReply(message=Message(role="assistant", text=line["content"] or "", calls=calls), usage=Usage())


def _scenario(trial):
    return trial["info"]["task"]["instruction"].strip()


def _case(trial):
    task = trial["info"]["task"]
    calls = [{"name": action["name"], "arguments": action["kwargs"]} for action in task["actions"]]
    return {"scenario": _scenario(trial), "expected_calls": calls, "must_say": task["outputs"]}


def main(data):
    sys.path.append(str(data))
    trials = sorted(json.loads((data / "gpt-4o-airline.json").read_text()), key=lambda it: (it["task_id"], it["trial"]))
    with tempfile.TemporaryDirectory() as folder:
        agent = Agent.create(
            folder,
            "replay:assistant",
            backstory=(data / "tau_bench/envs/airline/wiki.md").read_text(),
            clients=dict.fromkeys(["replay:assistant", "replay:user"], Recordings([*trials])),
            user_model="replay:user",
            environment="benchmarks.tau_airline:Airline",
            scorer="state",
            limits={"max_model_calls_a_step": 30, "concurrency": 2},
            summarise_history=False,  # The recordings hold no summaries.
            embeddings=False,
        )
        card = agent.eval([*map(_case, trials[::TRIALS])], repeats=TRIALS)
    tries = [evaluation for result in card.results for evaluation in result.tries]
    differing = [(trial, ours) for trial, ours in zip(trials, tries, strict=True) if ours.score != trial["reward"]]
    for trial, ours in differing:
        print(f"Task {trial['task_id']}, trial {trial['trial']}: {ours.score}. {ours.error or ours.reason}")
    print(f"{len(trials) - len(differing)} of {len(trials)} rewards match.")
    print(", ".join(f"pass^{k} {chance:.3f}" for k, chance in enumerate(card.pass_k, 1) if chance is not None))
    return bool(differing)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
