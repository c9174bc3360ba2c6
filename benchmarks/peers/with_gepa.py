"""GEPA rewrites the prompt, with the marking rule's reason as feedback and the whole of our budget.

Replies are held to the labels, if there are any. Otherwise a weak model gets none right, and GEPA has nothing to climb.
"""

import json
import random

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

    cases = random.Random(0).sample(task.cases, len(task.cases))
    validated = min(CASES_TO_VALIDATE_ON, len(cases) // 2)
    result = optimize(
        seed_candidate={"prompt": task.prompt},
        trainset=cases[validated:],
        valset=cases[:validated],
        adapter=DefaultAdapter(run, mark),
        reflection_lm=lambda prompt: writer.ask([{"role": "user", "content": prompt}], temperature=1).message.text,
        max_metric_calls=setup.max_calls,
        raise_on_exception=False,
    )
    print(f"GEPA chose candidate {result.best_idx} of {result.num_candidates}.", flush=True)
    (setup.folder / "candidates.json").write_text(json.dumps(result.to_dict(), indent=1, default=list))
    yield "GEPA", lambda text: answer_with(setup, result.best_candidate["prompt"], text, task.labels)
