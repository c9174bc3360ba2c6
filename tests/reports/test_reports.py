import pytest
from markdown_it import MarkdownIt

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.reports.proposal.html import HtmlRenderer
from agent_self_improvement.reports.proposal.markdown import MarkdownRenderer
from agent_self_improvement.testing.suites import ReportRendererContract
from tests.helpers import desk
from tests.helpers.browser import chromium

MARKUP = "</td><script>document.title='ran'</script><img src=x> ![a](b) | `` ``` [link](c)\n# Heading"


@pytest.mark.parametrize("renderer", [HtmlRenderer(), MarkdownRenderer()], ids=["html", "markdown"])
class TestRenderers(ReportRendererContract):
    pass


@pytest.fixture
def written(make_agent, tmp_path):
    cases = [{**case, "input": case["input"] + MARKUP} for case in desk.cases(60)]
    agent = make_agent(cases=cases, script=lambda request: desk.answer(request).replace(desk.WRONG, MARKUP))
    agent.propose(backstory=desk.ALL_KNOWING + MARKUP, rationale=MARKUP)

    def write(name):
        agent.reports.write(agent.reports.get(), tmp_path / name)
        return tmp_path / name

    return write


@pytest.mark.slow
def test_the_html_report_is_complete_loads_nothing_and_keeps_text_as_text(written, needs):
    report, loaded = written("report.html"), []
    with chromium(needs) as browser:
        page = browser.new_page(viewport={"width": 420, "height": 800})
        page.on("request", lambda request: loaded.append(request.url))
        page.goto(report.as_uri())
        text = page.inner_text("body")
        assert (loaded, page.locator("script, img, a").count()) == ([report.as_uri()], 0)
        assert page.locator("svg circle").count() == 2
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
    wanted = [
        "Approved and proven",
        "0% → 100%",
        "95% interval",
        "Fixed (8)",
        "safety",
        "usefulness",
        "cost",
        "asi rollback 1",
    ]
    assert [part for part in [*wanted, "<script>document.title='ran'</script>"] if part not in text] == []


def test_the_markdown_report_keeps_text_as_text(written):
    source = written("report.md").read_text()
    html = MarkdownIt("commonmark").enable("table").render(source)
    assert [tag for tag in ("<script", "<img", "<a ", "<h1") if tag in html] == []
    assert html.count("<tr>") == (1 + 6) + (1 + 8)
    assert "●" in source


def test_a_report_that_cannot_be_written_says_why(written):
    with pytest.raises(InputError, match=r"Choices: \.html, \.md"):
        written("report.pdf")
    with pytest.raises(InputError, match="the agent's prompt"):
        written("agent/backstory.md")
    with pytest.raises(InputError, match="Cannot make the folder"):
        written("agent/asi.toml/report.html")


@pytest.mark.parametrize(
    "edit", [{"backstory": desk.knowing()}, {"backstory": "Untested."}, {"workflow": "steps: [{name: a}]"}]
)
def test_every_proposal_has_a_report_even_with_no_evidence(make_agent, tmp_path, edit):
    agent = make_agent()
    outcome = agent.propose(**edit)
    for name in ("a.html", "a.md"):
        agent.reports.write(agent.reports.get(outcome.proposal_id), tmp_path / name)
        assert outcome.proposal.verdict.gates[0].gate in (tmp_path / name).read_text()
