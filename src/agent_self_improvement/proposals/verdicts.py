"""The verdict policy: from the gates' results to a decision, and advice for whoever reads it."""

from collections.abc import Iterator, Sequence

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.experiments import Comparison, Experiment
from agent_self_improvement.contracts.improvement import Dossier, GateResult
from agent_self_improvement.contracts.proposals import OPERATOR, Binding, Decision, Verdict
from agent_self_improvement.proposals.gates.usefulness import USEFULNESS_GATE, usefulness_of
from agent_self_improvement.text.formatting import counted

LEARN_CAVEAT = (
    "These figures come from learn cases, which were also used to choose the change. The interval "
    "allows for that, but only held-out cases can prove a gain."
)
STUDIED_CAVEAT = (
    "The comparison leaves out the cases that were studied to write the change. Many of those were failures, "
    "so the starting score can be higher than in `asi eval`."
)
EARLY_STOP_CAVEAT = "The test stopped as soon as the gain was proven, so the size of the gain is only a rough estimate."
AUTHOR_CAVEAT = "The author is a person, who could have read the held-out cases."
SCOPE_CAVEAT = "The result applies only to inputs that are like your cases."


def decide(results: Sequence[GateResult], dossier: Dossier, binding: Binding, usage: Usage) -> Verdict:
    experiment = dossier.experiment
    decision: Decision = "review"
    if any(result.outcome == "fail" for result in results):
        decision = "rejected"
    elif experiment and experiment.conclusion == "proven" and not any(result.blocks_activation for result in results):
        decision = "approved"
    return Verdict(
        decision=decision,
        gates=tuple(results),
        binding=binding,
        experiment=experiment,
        recommendation=_recommend(decision, experiment),
        notes=tuple(_caveats(dossier)),
        usage=usage,
    )


def with_estimate(verdict: Verdict, estimate: Comparison) -> Verdict:
    """The same decision, quoting a gain that was measured after it."""
    assert verdict.experiment, "only a proof is measured"
    experiment = verdict.experiment.measured(estimate)
    gates = tuple(usefulness_of(experiment) if each.gate == USEFULNESS_GATE else each for each in verdict.gates)
    notes = tuple(note for note in verdict.notes if note != EARLY_STOP_CAVEAT)
    return verdict.model_copy(update={"experiment": experiment, "gates": gates, "notes": notes})


def addressed_to(verdict: Verdict, proposal_id: str) -> Verdict:
    """With the proposal's id in the commands that it suggests. A verdict may be reached before there is an id."""

    def fill(text: str) -> str:
        return text.replace(" PROPOSAL`", f" {proposal_id}`")

    gates = tuple(each.model_copy(update={"reason": fill(each.reason)}) for each in verdict.gates)
    return verdict.model_copy(update={"gates": gates, "recommendation": fill(verdict.recommendation)})


def _caveats(dossier: Dossier) -> Iterator[str]:
    experiment = dossier.experiment
    if experiment and experiment.judge:
        yield str(experiment.judge)
    if experiment and experiment.heldout:
        if experiment.conclusion == "proven" and not experiment.estimate:
            yield EARLY_STOP_CAVEAT
        if reworded := experiment.heldout.reworded:
            yield f"The judge's model found that {counted(reworded, 'pair')} differed only in wording. Each is a tie."
        yield SCOPE_CAVEAT
        if dossier.submission.author == OPERATOR:
            yield AUTHOR_CAVEAT
    elif experiment and experiment.learn and dossier.submission.author != OPERATOR:
        yield LEARN_CAVEAT
        if dossier.submission.studied and experiment.learn.by == "scorer":
            yield STUDIED_CAVEAT


def _recommend(decision: Decision, experiment: Experiment | None) -> str:
    if decision == "approved":
        return "Keep it."
    if decision == "rejected":
        return "Leave the active version as it is."
    if experiment is None:
        return "No test can decide this change. Approve it only if you want the agent to have it."
    if experiment.unfinished:
        return "Run `asi improve` again to finish the test. With `resume=True`, all results so far are reused."
    if experiment.conclusion == "proven":
        return "The gain is proven. Approve it if you accept what the gates found."
    return _recommend_without_proof(experiment)


def _recommend_without_proof(experiment: Experiment) -> str:
    if experiment.is_biased:
        return (
            "Do not rely on these scores. Add cases drawn at random from real inputs, including ones that the agent "
            "gets right, or let ratings decide with `asi trial PROPOSAL`."
        )
    if experiment.conclusion == "harmless":
        return "Approve it if you want it. History will show it as unproven."
    comparison, offer = experiment.comparison, experiment.offer
    if comparison is None and offer and offer.available:
        return "No case tested it. Compare its answers with today's on your traffic: `asi label PROPOSAL`."
    if comparison is None:
        return "No case tested it. Approve it only if you trust the diff."
    if experiment.code == "out_of_inputs":
        return (
            "Approve it if you agree with the cases shown, or run `asi label PROPOSAL` again when there are more runs."
        )
    if comparison.by != "scorer":
        leaning = "Approve it if you agree with the cases shown" if comparison.gain > 0 else "Nothing favours it yet"
        return f"{leaning}. To settle it, compare answers blind with `asi label PROPOSAL`, or run `asi trial PROPOSAL`."
    can_be_picked = offer is not None and offer.available >= offer.inputs
    if comparison.fixed >= max(3, 3 * comparison.broken):
        if can_be_picked:
            return f"Prove it with `asi label PROPOSAL`: it fixed {comparison.fixed} and broke {comparison.broken}."
        return (
            "Approve it if you agree with the cases shown: "
            f"it fixed {comparison.fixed} and broke {comparison.broken}. History will show it as unproven."
        )
    advice = "Settle it with `asi label PROPOSAL`" if can_be_picked else "Wait for more cases"
    return f"{advice}: fixing {comparison.fixed} and breaking {comparison.broken} could well be chance."
