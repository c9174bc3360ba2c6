"""Where each part of a recorded prompt came from."""

from tests.helpers import desk


def attributed(api, run_id):
    """The first request's parts that have a source, as (kind, ref, text)."""
    trajectory = api.get(f"/api/runs/{run_id}").json()["trajectory"]
    entry, call = next((at, it) for at, it in enumerate(trajectory["entries"]) if it["type"] == "model_call")
    sent = [it["text"] for part in call["messages"] for it in trajectory["messages"][part["start"] : part["stop"]]]
    origins = api.get(f"/api/runs/{run_id}/origins", params={"entry": entry}).json()
    return [(it["kind"], it["ref"], sent[it["message"]][it["start"] : it["stop"]]) for it in origins]


def test_each_part_of_a_prompt_names_its_source(make_agent, connect):
    agent = make_agent()
    desk.adopt(agent, backstory="🙂 You work for {{ shop }}. Be brief.\n\n## Learned rules\n- Never guess.\n")
    fact = agent.memory.add("parcel days", "Parcels take three days.").fact
    first = agent.run("Hello there. " * 9, user="ann", session="s", variables={"shop": "Acme"})
    run = agent.run("How many days does a parcel take?", user="ann", session="s", variables={"shop": "Acme"})
    api = connect(agent)
    assert attributed(api, run.id) == [
        ("backstory", "", "🙂 You work for Acme. Be brief."),
        ("rule", "", "- Never guess."),
        ("fact", fact.id, '- "parcel days": "Parcels take three days."'),
        ("turn", first.id, first.input),
        ("turn", first.id, first.output),
        ("input", "", run.input),
    ]
    assert [api.get(f"/api/runs/{run.id}/origins", params={"entry": n}).status_code for n in (0, 99)] == [404, 404]


def test_two_examples_with_one_answer_each_name_their_own_case(make_agent, connect):
    agent = make_agent()
    agent.cases.add(desk.cases(60))
    agent.improve()
    run, cases = agent.run("A word about billing"), {case.id: case for case in agent.cases.list()}
    shown = [(ref, text) for kind, ref, text in attributed(connect(agent), run.id) if kind == "example"]
    answers = [text for _, text in shown[1::2]]
    assert len(answers) > len({*answers})
    assert shown == [(ref, text) for ref, _ in shown[::2] for text in (cases[ref].input, cases[ref].expected)]


def test_an_applications_own_prompt_and_history_are_told_apart(gateway, connect):
    agent, client, _ = gateway()
    said = [("system", "Theirs."), ("user", "Hi"), ("assistant", "Hello"), ("user", "Bye")]
    client.chat.completions.create(model="asi", messages=[{"role": role, "content": text} for role, text in said])
    assert [(kind, text) for kind, _, text in attributed(connect(agent), agent.runs.list()[0].id)] == [
        ("application", "Theirs."),
        ("backstory", "Ours."),
        ("application", "Hi"),
        ("application", "Hello"),
        ("input", "Bye"),
    ]


def test_a_scored_answer_is_traced_to_the_version_that_gave_it(make_agent, connect):
    agent = make_agent()
    agent.cases.add(desk.cases(5))
    answer = agent.eval().results[0].evaluation
    desk.adopt(agent, backstory="Something else.")
    query = {"entry": answer.trajectory.entries.index(answer.trajectory.model_calls[0]), "version": 1}
    origins = connect(agent).get(f"/api/results/answers/{answer.id}/origins", params=query).json()
    assert [each["kind"] for each in origins] == ["backstory", "input"]
