import pytest

from agent_self_improvement.prompts import templates
from agent_self_improvement.testing import ScriptedModel
from tests.helpers.cli import Cli
from tests.helpers.hosted import COMPATIBLE

PROMPT = "You are helping {{customer-name}}, who is on the {{ plan name }} plan and lives in {{शहर_का_नाम}}."


@pytest.mark.parametrize(
    ("text", "variables", "filled", "unfilled"),
    [
        ("{{ 1st }} {{ e-mail (work) }}", {"1st": "a", "e-mail (work)": "b"}, "a b", []),
        ("{{ cafe\u0301 }}", {"caf\u00e9": "open"}, "open", []),
        ("{{ who.name }} {{ who.age }}", {"who": {"name": "Ida"}}, "Ida {{ who.age }}", ["who.age"]),
        ("{{ who.name }}", {"who.name": "Ida"}, "Ida", []),
        ("{{ name | upper }}", {"name": "Ida"}, "{{ name | upper }}", ["name | upper"]),
        ("[{{ note }}]", {"note": ""}, "[]", []),
        ("{{ a }} {{ b }}", {"a": "{{ b }}", "b": "x"}, "{{ b }} x", []),
        ('Reply {{"label": "x"}} or {{ }}', {}, 'Reply {{"label": "x"}} or {{ }}', []),
    ],
)
def test_a_placeholder_is_filled_or_reported(text, variables, filled, unfilled):
    assert (templates.fill(text, variables), templates.unfilled(text, variables)) == (filled, unfilled)


@pytest.mark.slow
def test_a_case_files_columns_fill_the_prompt_whatever_they_are_called(tmp_path, serve):
    server, asi = serve(ScriptedModel(lambda request: "ok")), Cli(tmp_path)
    (tmp_path / "prompt.txt").write_text(PROMPT)
    (tmp_path / "full.csv").write_text(
        "input,expected,customer-name,plan name,शहर_का_नाम\nSay ok.,ok,Ida,Silver,Pune\n"
    )
    (tmp_path / "bare.csv").write_text("input,expected\nSay ok.,ok\n")
    asi("init", "--model", COMPATIBLE, "--base-url", server.url, "--prompt", "prompt.txt")
    assert "no value" not in "".join(asi("eval", "full.csv"))
    assert "helping Ida, who is on the Silver plan and lives in Pune." in server.model.requests[0].messages[0].text
    for told in ("".join(asi("eval", "bare.csv")), asi("run", "Hello")[1]):
        assert all(f"{{{{ {name} }}}}" in told for name in ("customer-name", "plan name", "शहर_का_नाम"))
