"""DSPy, with typed outputs that the server enforces: a label, a tool call, reasoning and a number, or text."""

import inspect
import operator
from enum import StrEnum
from functools import reduce
from typing import Literal

from pydantic import TypeAdapter, create_model

from benchmarks.peers.baselines import embed

STRICT = {"extra": "forbid"}


def knn_few_shot(setup):
    if not setup.task.expects_replies:
        return
    import dspy

    program, examples = _prepare(setup)
    shown = 3 if setup.task.scorer == "exact" else 5
    # The cases have their answers, so a teacher's would only add calls and mistakes.
    optimiser = dspy.KNNFewShot(shown, examples, dspy.Embedder(embed, caching=False), max_bootstrapped_demos=0)
    yield "DSPy KNNFewShot", _answerer(setup.task, optimiser.compile(program))


def mipro(setup):
    import dspy

    task, (program, examples) = setup.task, _prepare(setup)
    writer = setup.writer or setup.meter
    optimiser = dspy.MIPROv2(
        lambda example, prediction, trace=None: task.mark(example.row, _plain(task, prediction.answer))[0],
        prompt_model=_lm(writer, writer.longest_reflection),
        auto="light",
        num_threads=1,
        **({} if task.expects_replies else {"max_labeled_demos": 0}),
        max_errors=len(examples),
    )
    yield "DSPy MIPROv2", _answerer(task, optimiser.compile(program, trainset=examples))


def _prepare(setup):
    import dspy

    task, kind = setup.task, _answer_type(setup.task)
    dspy.configure(lm=_lm(setup.meter, task.longest_reply(setup.meter.endpoint)), adapter=dspy.JSONAdapter())
    # DSPy lists the labels itself, from the type.
    instructions = task.prompt.partition("\n")[0] if task.scorer == "exact" else task.prompt
    signature = dspy.Signature({"text": (str, dspy.InputField()), "answer": (kind, dspy.OutputField())}, instructions)
    adapter = TypeAdapter(kind)
    answers = (_typed(adapter, row["expected"][0]) if task.tools else row["expected"] for row in task.cases)
    examples = [
        dspy.Example(text=row["input"], answer=answer, row=row).with_inputs("text")
        for row, answer in zip(task.cases, answers, strict=True)
    ]
    return (dspy.ChainOfThought if task.scorer == "number" else dspy.Predict)(signature), examples


def _answer_type(task):
    if task.scorer == "calls":
        return reduce(operator.or_, (_call_type(name, function) for name, function in task.tools.items()))
    if task.scorer == "number":
        return float
    if not task.labels:
        return str
    # DSPy writes an Enum's values into the prompt once, and a Literal's three times.
    return StrEnum("Label", {label: label for label in task.labels})


def _call_type(name, function):
    fields = {each.name: (each.annotation, None) for each in inspect.signature(function).parameters.values()}
    arguments = create_model(f"{name}_arguments", __config__=STRICT, **fields)
    return create_model(
        name, __config__=STRICT, __doc__=function.__doc__, name=(Literal[name], ...), arguments=(arguments, ...)
    )


def _typed(adapter, call):
    """With its arguments in the order that the schema holds the model to."""
    return adapter.validate_python(call).model_dump(exclude_none=True)


def _plain(task, answer):
    return [answer.model_dump(exclude_none=True)] if task.tools else answer


def _answerer(task, program):
    from dspy.utils.exceptions import AdapterParseError

    def answer(text):
        try:
            return _plain(task, program(text=text).answer)
        except (AdapterParseError, ValueError):
            return [] if task.tools else ""

    return answer


def _lm(meter, longest):
    import dspy

    return dspy.BaseLM("bench", temperature=0, max_tokens=longest, cache=False, engine=_Engine(meter))


class _Engine:
    supported_params = frozenset({"response_format", "temperature", "max_tokens"})
    supports_response_schema = True

    def __init__(self, meter):
        self._meter = meter

    def __deepcopy__(self, memo):
        return self

    def complete(self, request):
        from dspy import lm15

        messages = [{"role": "system", "content": request.system}] if request.system else []
        messages += [{"role": it.role, "content": "".join(part.text for part in it.parts)} for it in request.messages]
        config = request.config
        schema = (config.response_format or {}).get("schema")
        reply = self._meter.ask(messages, config.max_tokens, temperature=config.temperature or 0, output_schema=schema)
        usage = lm15.Usage(input_tokens=reply.usage.input_tokens, output_tokens=reply.usage.output_tokens)
        message = lm15.Message.assistant([lm15.TextPart(reply.message.text)])
        return lm15.Response(id=None, model="bench", message=message, finish_reason=reply.finish, usage=usage)
