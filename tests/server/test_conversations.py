"""Chats, the turns around a run, and who sent it."""

from agent_self_improvement.storage.repositories import queries


def test_chats_turns_and_senders_on_each_store(make_agent, connect, database, monkeypatch):
    agent = make_agent(database=database)
    api = connect(agent)
    dana, shop = ({"Authorization": f"Bearer {agent.tokens.create(*it)}"} for it in (("dana", "operator"), ("shop",)))

    def say(text, headers=None, **fields):
        return api.post("/api/runs", json={"input": text, **fields}, headers=headers).json()["id"]

    def listed(path, field, headers=None, **query):
        return [each[field] for each in api.get(path, params=query, headers=headers).json()]

    customers = say("Mine", shop, user="alice@example.com", session="a")
    say("Other", session="b")
    turns = [say(f"Turn {n}", session="a") for n in range(9)]
    danas = say("Hers", dana, session="a")

    assert [(it["opening"], it["turns"]) for it in api.get("/api/chats").json()] == [("Turn 0", 9), ("Other", 1)]
    assert (listed("/api/chats/a", "id"), listed("/api/chats/a", "id", dana)) == (turns[::-1], [danas])
    around = api.get(f"/api/runs/{turns[4]}/conversation").json()
    assert ([it["id"] for it in around["turns"]], around["earlier"], around["later"]) == (turns[1:8], 1, 1)
    assert listed("/api/runs", "id", q="Alice") == listed("/api/runs", "id", q="shop") == [customers]

    monkeypatch.setattr(queries, "ROWS_A_SEARCH", 3)  # An index finds these, however many runs have come since.
    assert listed("/api/runs", "id", token="shop") == listed("/api/runs", "id", user="alice@example.com") == [customers]
