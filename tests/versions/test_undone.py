from tests.helpers import desk


def test_a_proposal_says_that_it_was_rolled_back_until_a_version_with_it_returns(make_agent):
    agent = make_agent()
    first = desk.adopt(agent, backstory=desk.knowing("sales")).proposal_id
    second = desk.adopt(agent, settings={"temperature": 1}).proposal_id

    def undone_after(version):
        agent.rollback(version)
        return [each for each in (first, second) if agent.reports.get(each).undone_by]

    assert [undone_after(version) for version in (2, 1, 3, 1)] == [[second], [first, second], [], [first, second]]
    assert agent.reports.get(first).commands == {}
