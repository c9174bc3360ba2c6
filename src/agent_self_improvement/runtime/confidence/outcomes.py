"""Whether scored answers turned out right. It reads only what has changed, however large the store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.events import ConfidenceScored, ModelReplied, QuestionAnswered
from agent_self_improvement.contracts.runs import Feedback, Run
from agent_self_improvement.contracts.stored.confidence import Forecast

WINDOW = 1000
OUTCOMES_A_USER = 10
ALIKE_ENOUGH = 0.8
GOOD_RATING = 0.5


@dataclass(frozen=True)
class Outcomes:
    store: Store
    likeness: Callable[[str, str], float]

    def latest(self) -> list[Forecast]:
        with self.store.read() as uow:
            flagged = uow.forecasts.flagged(WINDOW)
        for forecast in reversed(flagged):
            self._judge(forecast)
        with self.store.read() as uow:
            return uow.forecasts.with_outcomes(WINDOW)

    def _judge(self, forecast: Forecast) -> None:
        with self.store.read() as uow:
            run, feedback = uow.runs.get(forecast.run_id), uow.runs.feedback(forecast.run_id)
        if run is None:
            return
        was_right, judge = self._was_right(run, feedback)  # It may embed texts, so it holds no lock.
        with self.store.write() as uow:
            if uow.runs.state(run.id) and uow.runs.feedback(run.id) == feedback:
                uow.forecasts.save(forecast.model_copy(update={"was_right": was_right, "judge": judge}))
                if judge is not None:
                    _keep_to_share(uow, judge)

    def _was_right(self, run: Run, feedback: Sequence[Feedback]) -> tuple[bool | None, str | None]:
        """Of the model's own answer, and on whose word: the operator's latest, or else that of the run's user."""
        scored = run.scored
        assert scored, "a forecast is stored with its event"
        draft, told = _draft_and_answer(run, scored)
        for judge in dict.fromkeys((None, run.user)):
            for given in (each for each in reversed(feedback) if each.user == judge):
                if given.expected:
                    return self.likeness(draft, given.expected) >= ALIKE_ENOUGH, judge
                # Any other verdict is on the output, which may have been a person's.
                if scored.then == "answer" and (given.correction or given.mark not in (None, GOOD_RATING)):
                    return not given.correction and (given.mark or 0) > GOOD_RATING, judge
            if told is not None:
                return self.likeness(draft, told) >= ALIKE_ENOUGH, None
        return None, None


def _draft_and_answer(run: Run, scored: ConfidenceScored) -> tuple[str, str | None]:
    events = [event for event in run.events if event.step == scored.step]
    position = events.index(scored)
    replies = [event for event in events[:position] if isinstance(event, ModelReplied)]
    answers = (event.answer for event in events[position:] if isinstance(event, QuestionAnswered))
    return replies[-1].message.text, next(answers, None) if scored.then == "ask" else None


def _keep_to_share(uow: UnitOfWork, user: str) -> None:
    """Only an end user's latest count, so that a flood neither sways the fit nor pushes others out of the window."""
    for old in uow.forecasts.judged_by(user)[OUTCOMES_A_USER:]:
        uow.forecasts.save(Forecast(run_id=old.run_id, signals=old.signals))
