"""GEPA rewrites the prompt, with the marking rule's reason as feedback and the whole of our budget.

Replies are held to the labels, if there are any. Otherwise a weak model gets none right, and GEPA has nothing to climb.
"""

import json
import random

from agent_self_improvement.contracts.errors import InfrastructureError, SetupError
from benchmarks.peers.baselines import answer_with

CASES_TO_VALIDATE_ON = 50


def gepa(setup):
    from gepa import optimize
    from gepa.adapters.default_adapter.default_adapter import DefaultAdapter, EvaluationResult

    task, writer = setup.task, setup.writer or setup.meter

    def run(messages):
        answer = answer_with(setup, *(message["content"] for message in messages), task.labels)
        return json.dumps(answer) if task.tools else answer

    def mark(row, reply):
        return EvaluationResult(*task.mark(row, json.loads(reply) if task.tools else reply))

    def reflect(prompt):
        if task.specs:  # The writer of `asi` reads these too.
            prompt += "\n\nThe assistant has these tools:\n" + "\n".join(it.model_dump_json() for it in task.specs)
        try:
            return writer.ask([{"role": "user", "content": prompt}], temperature=1).message.text
        except (InfrastructureError, SetupError) as error:
            outages.append(error)  # GEPA would spend its budget with no writer, and seem to have finished.
            raise

    outages = []
    cases = random.Random(0).sample(task.cases, len(task.cases))
    validated = min(CASES_TO_VALIDATE_ON, len(cases) // 2)
    result = optimize(
        seed_candidate={"prompt": task.prompt},
        trainset=cases[validated:],
        valset=cases[:validated],
        adapter=DefaultAdapter(run, mark),
        reflection_lm=reflect,
        max_metric_calls=setup.max_calls,
        stop_callbacks=lambda _: bool(outages),
    )
    if outages:
        raise outages[0]
    print(f"GEPA chose candidate {result.best_idx} of {result.num_candidates}.", flush=True)
    (setup.folder / "candidates.json").write_text(json.dumps(result.to_dict(), indent=1, default=list))
    yield "GEPA", lambda text: answer_with(setup, result.best_candidate["prompt"], text, task.labels)
