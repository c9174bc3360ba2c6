"""GEPA rewrites the prompt, with the right answer as feedback and the whole of our budget.

Replies are held to the labels, if there are any. Otherwise a weak model gets none right, and GEPA has nothing to climb.
"""

import json
import random

from benchmarks.peers.baselines import answer_with

CASES_TO_VALIDATE_ON = 50


def gepa(setup):
    from gepa import optimize
    from gepa.adapters.default_adapter.default_adapter import DefaultAdapter, EvaluationResult

    task = setup.task

    def run(messages):
        return json.dumps(answer_with(setup, *(message["content"] for message in messages), task.labels))

    def mark(row, reply):
        is_right = task.is_right(row, json.loads(reply))
        return EvaluationResult(float(is_right), "Right." if is_right else f"Wrong. Expected: {row['expected']}")

    cases = random.Random(0).sample(task.cases, len(task.cases))
    result = optimize(
        seed_candidate={"prompt": task.prompt},
        trainset=cases[CASES_TO_VALIDATE_ON:],
        valset=cases[:CASES_TO_VALIDATE_ON],
        adapter=DefaultAdapter(run, mark),
        reflection_lm=lambda prompt: setup.meter.ask([{"role": "user", "content": prompt}], temperature=1).message.text,
        max_metric_calls=setup.max_calls,
        raise_on_exception=False,
    )
    print(f"GEPA chose candidate {result.best_idx} of {result.num_candidates}.", flush=True)
    yield "GEPA", lambda text: answer_with(setup, result.best_candidate["prompt"], text, task.labels)
