"""`asi eval --against`, in real git repositories."""

import random
from xml.etree import ElementTree

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk
from tests.helpers.cli import Cli
from tests.helpers.errors import raises_code
from tests.helpers.repository import AGENT, Repository, cases

SETTINGS = 'model = "test:model"\nfiles = ["SKILL.md"]\n'
FRUIT = "apples", "figs", "pears", "plums"


def knows(request):
    return "known" if request.messages[-1].text in " ".join(it.text for it in request.messages[:-1]) else "unknown"


@pytest.fixture
def repository(tmp_path):
    return Repository.holding(tmp_path / "repository", {"asi.toml": SETTINGS, "SKILL.md": "apples figs pears\n"})


def check(repository, rows=None, script=knows, against="main", cache=None, **options):
    agent = Agent.for_checks(repository.path, cache=cache, clients={"test:model": ScriptedModel(script)})
    return agent.eval(rows or cases(*FRUIT), against=against, **options)


@pytest.mark.parametrize(
    ("text", "fixed", "broken", "fails"),
    [
        ("apples figs pears\n", 0, 0, False),
        ("pears figs apples", 0, 0, False),
        ("apples", 0, 2, True),
        ("apples figs", 0, 1, True),
        ("apples plums", 1, 2, True),
        ("apples figs plums", 1, 1, False),
    ],
)
def test_it_fails_when_more_is_broken_than_fixed_and_writes_nothing(repository, text, fixed, broken, fails):
    repository.write({"SKILL.md": text})
    before, card = repository.contents(), check(repository)
    assert (card.baseline_score, card.fixed, card.broken, bool(card.shortfall(None))) == (0.75, fixed, broken, fails)
    assert repository.contents() == before and not (repository.path / ".asi").exists()


def test_a_broken_golden_case_fails_whatever_is_fixed(repository):
    repository.write({"SKILL.md": "apples figs plums limes"})
    rows = [*cases(*FRUIT, "limes"), {"input": "pears", "expected": "known", "golden": True}]
    assert (check(repository, rows).regressed, check(repository, rows[:-1]).regressed) == (True, False)


def test_a_difference_that_does_not_repeat_is_noise(repository):
    slips = {"apples", "figs"}

    def slips_once(request):
        is_slip = "now" in request.messages[0].text and request.messages[-1].text in slips
        slips.discard(request.messages[-1].text if is_slip else None)
        return "unknown" if is_slip else knows(request)

    repository.write({"SKILL.md": "apples figs pears now"})
    card = check(repository, script=slips_once)
    assert (card.score, card.noise, card.broken, card.shortfall(None), card.usage.calls) == (0.25, 2, 0, None, 8 + 12)


@pytest.mark.slow
def test_five_broken_cases_are_told_from_a_noisy_models_slips(repository):
    chance, things = random.Random(1), [f"thing{n:02}" for n in range(50)]
    repository.commit({"SKILL.md": " ".join(things)})
    repository.write({"SKILL.md": " ".join(things[5:])})
    card = check(repository, cases(*things), lambda it: "slip" if chance.random() < 0.1 else knows(it))
    assert card.regressed and card.noise and {it.case.input for it in card.of_kind("broken")} <= {*things[:5]}


def test_the_bases_results_are_cached_from_one_clone_to_the_next(repository, tmp_path):
    calls = []
    for name in ("first", "second"):
        (clone := repository.clone(tmp_path / name)).write({"SKILL.md": f"apples figs pears {name}"})
        calls.append(check(clone, cache=tmp_path / "cache").usage.calls)
    assert calls == [8, 4]


def test_it_compares_with_a_version_and_spends_no_try(repository):
    agent = Agent.open(repository.path, clients={"test:model": ScriptedModel(knows)})
    repository.write({"SKILL.md": "plums"})
    desk.adopt(agent)
    agent.cases.add(cases(*FRUIT))
    assert [(card.fixed, card.broken) for card in (agent.eval(against=it) for it in (1, "2", "main"))] == [
        (1, 3),
        (0, 0),
        (1, 3),
    ]
    assert (agent.status.failed_tries, len(agent.proposals.list())) == (0, 1)


def test_backstory_md_is_compared_too(tmp_path):
    repository = Repository.holding(tmp_path, {"bot/asi.toml": 'model = "test:model"', "bot/backstory.md": "figs"})
    repository.write({"bot/backstory.md": "plums pears"})
    card = check(Repository(tmp_path / "bot"))
    assert (card.fixed, card.broken) == (2, 1)


def test_a_file_that_is_new_or_gone_in_this_branch_is_missing_on_one_side(repository):
    (repository.path / "SKILL.md").unlink()
    repository.write({"asi.toml": SETTINGS.replace("SKILL", "NEW"), "NEW.md": "plums"})
    card = check(repository)
    assert (card.fixed, card.broken, card.differing) == (1, 3, ("SKILL.md (removed)", "NEW.md (new)"))


def test_line_ends_that_git_converts_are_no_difference(repository):
    repository.git("config", "core.autocrlf", "true")
    repository.write({"SKILL.md": "apples figs pears\r\n"})
    assert check(repository).differing == ()


def test_a_ref_that_cannot_be_read_costs_nothing(repository, tmp_path):
    repository.commit({"SKILL.md": b"\0"})
    repository.commit({"SKILL.md": "text"})
    (plain := Repository(tmp_path / "plain")).write({"asi.toml": SETTINGS, "SKILL.md": "text"})
    for place, ref, code in [
        (repository, "nowhere", "unknown_ref"),
        (repository, "--output=x", "unknown_ref"),
        (repository, "HEAD~1", "binary_file"),
        (repository, "1", "not_found"),
        (repository.clone(tmp_path / "shallow", "--depth=1"), "HEAD~2", "shallow_clone"),
        (plain, "main", "no_repository"),
    ]:
        with raises_code(code):
            check(place, script=[], against=ref)


def test_a_branch_that_a_clone_knows_only_as_the_remotes_is_found(repository, tmp_path):
    repository.git("switch", "-qc", "edit")
    repository.commit({"SKILL.md": "apples"})
    assert check(repository.clone(tmp_path / "clone")).broken == 2


@pytest.mark.parametrize(
    ("crash", "counts", "fails"),
    [
        ('[ "$(cat "$ASI_INPUT")" = figs ]', (1, 0, 0), False),
        ("true", (4, 0, 0), True),
        ("grep -q now SKILL.md", (0, 0, 3), True),
        ("! grep -q now SKILL.md", (0, 3, 0), False),
    ],
)
def test_a_crash_counts_against_one_side_and_is_an_error_on_both(repository, crash, counts, fails):
    command = f"if {crash}; then exit 3; fi; {AGENT}"
    repository.write({"asi.toml": f"{SETTINGS}command = '{command}'", "SKILL.md": "apples figs pears now"})
    card = check(repository)
    assert ((card.errors, card.fixed, card.broken), bool(card.shortfall(None))) == (counts, fails)


@pytest.mark.parametrize("failing_from", [0, 8])
def test_a_check_that_an_outage_or_the_budget_cut_short_does_not_pass(repository, failing_from):
    def script(request):
        asked.append(request)
        return (
            InfrastructureError("Down.")
            if len(asked) > failing_from and request.messages[-1].text == "pears"
            else knows(request)
        )

    asked = []
    repository.write({"SKILL.md": "apples figs"})
    for card in (check(repository, script=script), check(repository, max_calls=failing_from + 1)):
        assert not card.regressed and card.shortfall(None)


@pytest.mark.slow
def test_two_commands_give_the_check_and_every_format_shows_the_same(tmp_path, serve):
    rows = "input,expected\n" + "".join(f"{it},known\n" for it in FRUIT)
    repository = Repository.holding(tmp_path, {"a.md": "apples", "b.md": "figs pears", "cases.csv": rows})
    asi, url = Cli(tmp_path), serve(ScriptedModel(knows)).url
    asi("init", "--file", "a.md", "b.md", "--model", "openai-compatible:small", "--base-url", url)
    assert asi.json("eval", "cases.csv", "--against", "main")["broken"] == 0

    repository.write({"b.md": "plums"})
    shown = asi.json("eval", "cases.csv", "--against", "main", "--markdown", "out.md", "--junit", "out.xml", status=1)
    assert [shown[key] for key in ("baseline_score", "score", "fixed", "broken", "regressed")] == [
        0.75,
        0.5,
        1,
        2,
        True,
    ]
    changes = {(it["input"], it["change"], it["before"], it["after"]) for it in shown["changes"]}
    assert changes == {
        ("plums", "fixed", "unknown", "known"),
        *((it, "broken", "known", "unknown") for it in FRUIT[1:3]),
    }
    failed = ElementTree.parse(tmp_path / "out.xml").findall(".//testcase[failure]")
    assert [test.get("name").split()[0] for test in failed] == ["figs", "pears", "no"]
    assert "| ` figs ` | ` known ` | ` known ` | ` unknown ` | ` 5/5 → 0/5 ` |" in repository.read("out.md")
    assert "figs" in asi("eval", "cases.csv", "--against", "main", status=1)[0]
    assert asi.json("eval", "cases.csv", "--against", "nowhere", status=2)["code"] == "unknown_ref"
