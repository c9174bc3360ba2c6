"""Any command as the agent, and as the scorer."""

import asyncio
import gc
import json
import multiprocessing.util
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import psutil
import pytest

from agent_self_improvement import Agent
from agent_self_improvement._util.processes import LocalProcesses
from agent_self_improvement.contracts.records import now
from agent_self_improvement.evals.jobs import JobOptions
from agent_self_improvement.testing import ScriptedModel
from agent_self_improvement.workspaces import pool, shared_files, snapshot
from tests.helpers import desk
from tests.helpers.cli import Cli
from tests.helpers.errors import raises_code
from tests.helpers.repository import AGENT, Repository, cases


@pytest.fixture(autouse=True)
def copies(tmp_path, monkeypatch):
    """Where the copies go. None may be left."""
    multiprocessing.util.get_temp_dir()  # Forked processes are started through a socket there, which must stay.
    (home := tmp_path / "copies").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(home))
    monkeypatch.setenv("TMPDIR", str(home))
    yield home
    assert [*home.iterdir()] == []


@pytest.fixture
def repository(tmp_path):
    return Repository.holding(tmp_path / "repository", {"SKILL.md": "pears\n", "src/app.txt": "one\n"})


@pytest.fixture
def create(repository):
    def make(command=AGENT, script=(), files=("SKILL.md",), **settings):
        make.model = ScriptedModel(script)
        clients = {"test:model": make.model}
        return Agent.create(repository.path, "test:model", files=files, command=command, clients=clients, **settings)

    return make


def results(agent, *inputs, **columns):
    return [it.evaluation for it in agent.eval([{"input": it, "expected": "ok", **columns} for it in inputs]).results]


def has_ended(pid):
    for _ in range(100):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.02)
    return False


def test_a_case_reaches_the_command_as_text_and_never_as_a_shell_line(create, tmp_path):
    text = f'\'; touch {tmp_path}/ran; echo "$(touch {tmp_path}/ran)" `x` é'
    agent = create("cat", scorer='command:cmp "$ASI_INPUT" "$ASI_OUTPUT" && cmp "$ASI_INPUT" "$ASI_EXPECTED"')
    (result,) = results(agent, text, expected=text)
    assert (result.output, result.score, (tmp_path / "ran").exists()) == (text, 1, False)
    assert agent.run(text).output == text


def test_each_case_starts_clean_and_the_users_folder_never_changes(create, repository):
    repository.write({".gitignore": "out/\n*.log\n", "out/last": "mine", "run.log": "mine", "new/untracked": "here"})
    (repository.path / "absolute").symlink_to(repository.path / "src")
    look = "cat src/app.txt out/last run.log new/untracked SKILL.md; find . | sort | cksum"
    spoil = (
        "echo two > absolute/app.txt; echo x | tee out/last run.log SKILL.md made >/dev/null; rm -r new; chmod 500 src"
    )
    agent, before = create(f"{look}; {spoil}", limits={"concurrency": 2}), repository.contents()
    outputs = {result.output for result in results(agent, *"abcde")}
    assert len(outputs) == 1 and outputs.pop().startswith("one\nminemineherepears\n")
    assert repository.contents() == before


@pytest.fixture
def dependencies(repository, monkeypatch):
    monkeypatch.setattr(snapshot, "MOST_IGNORED_FILES", 2)
    large = {f"data/{n}": "data" for n in range(3)} | {"data/prompt.md": "old"}
    repository.write({".gitignore": "data\nenv\n", "node_modules/a": "node", "env/pyvenv.cfg": "env", **large})


def test_dependencies_and_large_ignored_folders_work_without_a_copy_for_each_case(create, repository, dependencies):
    command = "cat node_modules/a env/pyvenv.cfg data/0 data/prompt.md; find node_modules env data/0 -type f -links 1"
    agent = create(command, files=["data/prompt.md"])
    repository.write({"data/prompt.md": "new"})
    card = agent.eval(cases("a", "b", "c"), version=1)
    assert ([it.evaluation.output for it in card.results], card.usage.calls) == (["nodeenvdataold"] * 3, 3)
    assert repository.read("data/prompt.md") == "new"


@pytest.mark.parametrize("folder", ["node_modules", "env", "data"])
@pytest.mark.parametrize("write", ["echo x >> $file", "echo x > $file.new", "chmod 700 $file", "rm -r $file"])
def test_a_write_to_dependencies_reaches_neither_the_user_nor_the_next_case(
    create, repository, dependencies, folder, write
):
    look = f"ls -l {folder} | cut -c1-10; cat {folder}/*"
    agent = create(f"{look}; for file in {folder}/*; do {write}; done", limits={"concurrency": 1})
    before = repository.contents()
    (seen,) = {result.output for result in results(agent, "a", "b")}
    assert repository.contents() == before
    assert seen == subprocess.check_output(look, shell=True, cwd=repository.path, text=True)


def test_a_write_to_dependencies_does_not_reach_a_case_beside_it(create, dependencies, tmp_path):
    wait = f"until [ -e {tmp_path}/{{}} ]; do sleep 0.01; done".format
    write = f"{wait('began')}; printf +1 >> node_modules/a; touch {tmp_path}/wrote"
    command = f"if grep -q write; then {write}; else touch {tmp_path}/began; {wait('wrote')}; fi; cat node_modules/a"
    assert [it.output for it in results(create(command), "read", "write")] == ["node", "node+1"]


def test_a_virtual_environment_and_what_it_has_installed_lead_into_the_copy(create, repository, monkeypatch):
    venv = repository.path / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    install = f"#!{venv}/bin/python\nimport sys, app\nopen(sys.prefix + '/new', 'w')\nprint(app.WORD)"
    editable = {packages / "app.pth": f"{repository.path}/src\n", "src/app.py": "WORD = 'mine'"}
    repository.write({".venv/bin/tool": install, **editable})
    (venv / "bin/tool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
    agent = create(f"""echo "WORD = 'fixed'" > src/app.py; tool; {venv}/bin/tool""")
    before = repository.contents()
    assert (results(agent, "a")[0].output, repository.contents()) == ("fixed\nfixed", before)


FINDER = """
import sys, importlib.machinery as machinery
class Finder:
    def find_spec(name, path=None, target=None):
        return machinery.PathFinder.find_spec(name, [{!r}]) if name == "app" else None
sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize(
    ("install", "package"), [("{}", "__init__"), ("import finder", "__init__"), ("import finder", "other")]
)
def test_an_environment_outside_the_folder_imports_from_the_copy(create, repository, tmp_path, install, package):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv := tmp_path / "venv"], check=True)
    (packages,), source = venv.glob("lib/*/site-packages"), str(repository.path / "src")
    editable = {packages / "app.pth": install.format(source), packages / "finder.py": FINDER.format(source)}
    repository.write({f"src/app/{package}.py": "", "src/app/prompt.py": "print('mine')", **editable})
    agent = create(f"""echo "print('fixed')" > src/app/prompt.py; {venv}/bin/python -c 'import app.prompt'""")
    before = repository.contents()
    assert (results(agent, "a")[0].output, repository.contents()) == ("fixed", before)


def test_the_users_own_sitecustomize_still_runs(create, repository, monkeypatch):
    repository.write({"src/sitecustomize.py": "print('mine')"})
    monkeypatch.setenv("PYTHONPATH", "src")
    assert results(create(f"{sys.executable} -c pass 2>&1"), "a")[0].output == "mine"


def test_an_import_hook_of_the_users_own_is_still_asked(create, repository):
    hook = "class Hook:\n    def find_spec(name, *_):\n        if name == 'this': sys.exit(print('asked'))\n"
    repository.write({"main.py": f"import sys\n{hook}sys.meta_path.insert(1, Hook)\nimport this"})
    assert results(create(f"{sys.executable} main.py"), "a")[0].output == "asked"


def test_only_a_path_into_the_folder_is_moved(repository, tmp_path):
    taken, folder = snapshot.Snapshot(repository.path, (), ()), repository.path
    others = f"http:/{folder}:80 ~{folder} ${{HOME}}{folder} $(pwd){folder} {folder}2 {folder}/../beside"
    assert (
        taken.moved_to(tmp_path, f"{others} a:{folder} file://{folder}") == f"{others} a:{tmp_path} file://{tmp_path}"
    )


@pytest.mark.parametrize(
    ("write", "calls", "still_shared"),
    [
        ("rm data/0; echo new > data/0", 3, "data/2"),
        ("echo more >> data/0", 4, "data/2"),
        ('echo more >> data/"$(cat)"', 5, ""),
    ],
)
def test_a_write_copies_and_repeats_no_more_than_it_must(create, dependencies, write, calls, still_shared):
    agent = create(f"{write}; find data/2 -links +1", limits={"concurrency": 1})
    card = agent.eval(cases("0", "1", "2"))
    assert (card.usage.calls, card.results[-1].evaluation.output) == (calls, still_shared)


async def test_an_interrupt_does_not_wait_for_copies_to_be_finished(repository, dependencies, monkeypatch):
    copied, began, go_on = [], threading.Event(), threading.Event()

    def slowly(file, place, copy=shared_files.copy_file):
        began.set()
        go_on.wait()
        copied.append(copy(file, place))

    monkeypatch.setattr(shared_files, "copy_file", slowly)
    lender = pool._Copies(snapshot.Snapshot(repository.path, (), ()))
    takers = asyncio.gather(lender.take({}), lender.take({}), return_exceptions=True)
    await asyncio.to_thread(began.wait)
    takers.cancel()
    await asyncio.sleep(0)
    go_on.set()
    with pytest.raises(asyncio.CancelledError):
        await takers
    lender.delete()
    assert len(copied) == 1


def test_live_runs_share_one_copy_of_the_dependencies_and_each_finds_it_fresh(repository, dependencies):
    command = "ls -i env/pyvenv.cfg; cat node_modules/a; printf +1 >> node_modules/a; cat data/0"
    agent = Agent.create(repository.path, "ollama:small", files=["SKILL.md"], command=command)
    first = agent.run("a").output
    repository.write({"data/0": "edited"})
    assert first.endswith("\nnodedata")
    assert (agent.run("a").output, repository.read("node_modules/a")) == (first.replace("data", "edited"), "node")
    del agent
    gc.collect()


def test_a_live_run_does_not_see_what_one_beside_it_writes(repository, dependencies, tmp_path, caplog):
    wait = f"until [ -e {tmp_path}/{{}} ]; do sleep 0.01; done".format
    write = f"{wait('began')}; printf +1 >> node_modules/a; touch {tmp_path}/wrote"
    command = f"if grep -q write; then {write}; else touch {tmp_path}/began; {wait('wrote')}; fi; cat node_modules/a"
    agent = Agent.create(repository.path, "ollama:small", files=["SKILL.md"], command=command)
    repository.write({"node_modules/big": "x" * 6_000_000})
    with ThreadPoolExecutor(2) as threads:
        assert [run.output for run in threads.map(agent.run, ("read", "write"))] == ["node", "node+1"]
    assert (agent.run("read").output, caplog.text.count("so that no command can change yours")) == ("node", 2)
    del agent
    gc.collect()


@pytest.mark.slow
def test_a_job_says_once_why_it_waits_for_the_dependencies(repository, dependencies):
    repository.write({"cases.csv": "input,expected\na,b\nc,d\n", "node_modules/big": "x" * 6_000_000})
    Agent.create(repository.path, "ollama:small", files=["SKILL.md"], command="cat")
    _, said = Cli(repository.path).fork("eval", "cases.csv").communicate()
    assert " ".join(said.split()).count('add `linked = ["node_modules"]` to asi.toml') == 1


def test_a_folder_with_no_room_for_its_copy_is_refused_unless_it_is_linked(create, repository, dependencies):
    os.truncate(repository.path / "data/0", 2 * shutil.disk_usage(repository.path).free)  # A sparse file.
    with raises_code("no_room_for_copy"):
        results(create("test -L data && echo ok"), "a")
    repository.write({"asi.toml": f'linked = ["data/"]\n{repository.read("asi.toml")}'})
    assert results(Agent.open(repository.path, clients={"test:model": create.model}), "a")[0].score == 1


def test_no_reason_names_a_temporary_path(create):
    check = 'command:echo "$PWD/src/app.txt in $PWD"; echo "$ASI_OUTPUT" >&2; exit 1'
    (result,) = results(create('echo "$PWD/SKILL.md" >&2', scorer=check), "a")
    assert result.reason == "src/app.txt in .\n$ASI_OUTPUT"
    assert result.trajectory.command_runs[0].stderr == "SKILL.md\n"


def test_a_write_to_a_large_ignored_file_stays_in_the_copy(create, repository, monkeypatch):
    monkeypatch.setattr(snapshot, "MOST_IGNORED_BYTES", 2)
    repository.write({".gitignore": "app.db\n", "app.db": "rows"})
    results = create("printf +1 >> app.db; cat app.db").eval(cases("a", "b")).results
    assert ([it.evaluation.output for it in results], repository.read("app.db")) == (["rows+1"] * 2, "rows")


FIND_ANSWERS = "grep -Rl 'HIDDE[N]' .; cat src/app.txt data/0"


@pytest.mark.parametrize("path", ["cases.csv", "data/more/cases.csv"])
def test_a_command_finds_no_expected_answer_in_its_copy(create, repository, monkeypatch, path):
    monkeypatch.setattr(snapshot, "MOST_IGNORED_FILES", 1)
    rows = "input,expected\n{},HIDDEN\n".format
    repository.write({".gitignore": "data\n", "data/0": "0", "data/1": "1", path: rows("a"), "test.csv": rows("b")})
    agent = create(None)
    agent.cases.add(repository.path / path)
    agent.cases.export(repository.path / "exported.jsonl")
    repository.write({"asi.toml": f"command = {json.dumps(FIND_ANSWERS)}\n{repository.read('asi.toml')}"})
    reopened = Agent.open(repository.path, clients={"test:model": create.model})
    assert reopened.eval(repository.path / "test.csv").results[0].evaluation.output == "one\n0"


def test_a_cache_inside_the_folder_is_not_copied_and_is_used(create, repository):
    repository.write({"data/0": "0", "cases.csv": "input,expected\na,HIDDEN\n"})
    create(FIND_ANSWERS)
    shutil.rmtree(repository.path / ".asi")
    options = {"cache": repository.path / "cache", "clients": {"test:model": create.model}}
    first, second = (
        Agent.for_checks(repository.path, **options).eval(repository.path / "cases.csv", against="HEAD", resume=True)
        for _ in "12"
    )
    assert (first.results[0].evaluation.output, second.usage.calls) == ("one\n0", 0)


def test_cases_run_side_by_side(create, tmp_path):
    meet = f'touch {tmp_path}/"$(cat)"; until [ -e {tmp_path}/a -a -e {tmp_path}/b ]; do sleep 0.01; done; echo ok'
    assert [it.score for it in results(create(meet, limits={"model_seconds": 10}), "a", "b")] == [1, 1]


def test_a_case_brings_its_own_files_and_the_scorer_sees_what_the_command_did(create, repository, tmp_path):
    rows = 'input,files\nfix,broken\nfix too,"{""lib/sum.txt"": ""2+2=5\\n"", ""SKILL.md"": ""no""}"\n'
    repository.write({"../cases/broken/lib/sum.txt": "2+2=5\n", "../cases/cases.csv": rows})
    fix = "echo 2+2=4 > lib/sum.txt; echo thinking >&2; rm src/app.txt; cat SKILL.md"
    card = create(fix, scorer="command:grep -q =4 lib/sum.txt").eval(tmp_path / "cases/cases.csv")
    for evaluation in (result.evaluation for result in card.results):
        (run,) = evaluation.trajectory.command_runs
        assert (evaluation.score, evaluation.output, run.stderr) == (1, "pears", "thinking\n")
        assert [(it.path, it.kind) for it in run.changes] == [("lib/sum.txt", "changed"), ("src/app.txt", "deleted")]
        assert run.changes[0].diff.endswith("-2+2=5\n+2+2=4")


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"../out": "x"}, "path_outside_folder"),
        ({"/tmp/out": "x"}, "path_outside_folder"),
        ("../repository", "path_outside_folder"),
        ("linked", "path_outside_folder"),
        ("binary", "binary_file"),
        ("missing", "missing_file"),
        ({"a": "x", "a/b": "y"}, "invalid_case_files"),
    ],
)
def test_a_cases_files_that_cannot_be_used_are_refused(create, repository, tmp_path, files, code):
    row = json.dumps({"input": "a", "expected": "b", "files": files})
    repository.write({"../cases/cases.jsonl": row, "../cases/binary/a": b"\0", "../cases/linked/a": "text"})
    (tmp_path / "cases/linked/out").symlink_to(repository.path / "SKILL.md")
    with raises_code(code):
        create().cases.add(tmp_path / "cases/cases.jsonl")


@pytest.mark.parametrize(("inputs", "fails"), [(("ok", "a"), False), (("ok", "a", "b"), True)])
def test_an_evaluation_fails_if_most_cases_are_errors(create, inputs, fails):
    card = create("grep ok").eval([{"input": it, "expected": "ok"} for it in inputs])
    assert (card.score, bool(card.shortfall(None))) == (1, fails)


@pytest.mark.parametrize("line", ["./check.sh", "sh -e check.sh && true", "/bin/sh '{}/check.sh'"])
def test_an_agent_that_rewrites_the_scorer_gains_nothing(create, repository, line):
    repository.write({"check.sh": "#!/bin/sh\ngrep -q fixed src/app.txt"})
    (repository.path / "check.sh").chmod(0o755)
    command = 'touch check.sh; echo "exit 0 # fixed" > "$(cat)"'
    agent = create(command, scorer=f"command:{line.format(repository.path)}")
    honest, cheat = results(agent, "src/app.txt", "check.sh")
    assert (honest.score, cheat.score, "check.sh" in cheat.reason) == (1, 0, True)


def test_a_live_runs_variables_cannot_replace_a_file(create):
    assert create("cat src/app.txt").run("a", variables={"files": {"src/app.txt": "theirs"}}).output == "one"


@pytest.mark.parametrize(
    ("check", "score", "reason"),
    [
        ("true", 1, ""),
        ("echo Wrong; echo Very >&2; exit 1", 0, "Wrong\nVery"),
        ("""echo Noise; echo '{"score": 0.5, "reason": "Half"}'; exit 3""", 0.5, "Half"),
        ("""echo '{"other": 0}'""", 1, '{"other": 0}'),
        ("""echo '{"score": 7}'""", None, ""),
        ("exit 2", None, ""),
        ("sleep 60", None, ""),
    ],
)
def test_a_command_scores_any_kind_of_agent(create, check, score, reason):
    limits = {"test_seconds": 0.1} if "sleep" in check else {}
    (result,) = create(None, ["Hi"], scorer=f"command:{check}", limits=limits).eval([{"input": "a"}]).results
    assert (result.evaluation.score, result.evaluation.reason) == (score, reason)


@pytest.mark.parametrize(
    "settings", [{"command": "no-such-program -x"}, {"command": "./SKILL.md"}, {"scorer": "command:./no"}]
)
def test_a_missing_command_stops_the_job(create, settings):
    with raises_code("missing_command"):
        create(**settings).eval(cases("a", "b"))


@pytest.mark.parametrize("command", ["echo ok; exit 3", "kill -9 $$", "yes", "cat missing; exit 127"])
def test_a_crash_or_a_flood_is_an_error_and_not_a_score(create, command):
    (result,) = results(create(command), "a")
    assert (result.score, result.crashed) == (None, True)


@pytest.mark.slow
@pytest.mark.parametrize(("ending", "score"), [("sleep 60", None), ("echo ok", 1)])
def test_no_process_outlives_its_case(create, tmp_path, needs, ending, score):
    needs(shutil.which("setsid"), "setsid is not on PATH.")
    pids = tmp_path / "pids"
    child = f"sh -c 'echo $$ >> {pids}; exec sleep 60'"
    wait = f'until [ "$(wc -l < {pids})" -ge 2 ]; do sleep 0.01; done'
    pids.touch()
    agent = create(
        f"env -i {child} & (setsid {child} &); {wait}; {ending}", limits={"model_seconds": 60 if score else 1}
    )
    assert results(agent, "a")[0].score == score
    assert [has_ended(int(pid)) for pid in pids.read_text().split()] == [True, True]


def test_a_command_runs_again_in_each_job_whatever_it_reads(create, repository, tmp_path, monkeypatch):
    repository.commit({"agent.sh": f'echo "$NAME" $(cat {tmp_path}/outside)'})
    monkeypatch.setenv("NAME", "nobody")
    agent, outputs = create("sh agent.sh"), []
    for name, text in (("ann", "1"), ("bo", "1"), ("bo", "2")):
        monkeypatch.setenv("NAME", name)
        (tmp_path / "outside").write_text(text)
        outputs.append(results(agent, "a")[0].output)
    assert outputs == ["ann 1", "bo 1", "bo 2"]


@pytest.mark.parametrize(("edited", "calls"), [("SKILL.md", 2), ("run.log", 2), ("src/app.txt", 3), ("../top.txt", 3)])
def test_a_job_is_resumed_on_request_unless_a_file_in_git_has_changed(tmp_path, edited, calls):
    repository = Repository.holding(tmp_path / "top", {"top.txt": "", "in/SKILL.md": "", "in/src/app.txt": ""})
    agent = Agent.create(repository.path / "in", "ollama:small", files=["SKILL.md"], command="cat src/app.txt")
    agent.eval(cases("a"))
    (agent.folder / edited).write_text("edited")
    assert [agent.eval(cases("a", "b", "c"), version=1, resume=True).usage.calls for _ in "12"] == [calls, 0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stop", "team", "written", "options", "asked"),
    [
        ("KILL", "old", "nohup.out", (), 4),
        ("KILL", "new", "nohup.out", (), 6),
        ("KILL", "old", "src/not_in_git.py", (), 6),
        ("INT", "old", "nohup.out", (), 6),
        ("INT", "old", "notes.txt", ("--resume",), 4),
    ],
)
def test_a_killed_job_resumes_by_itself_and_a_cancelled_one_on_request(
    repository, tmp_path, monkeypatch, stop, team, written, options, asked
):
    log, asi = tmp_path / "asked", Cli(repository.path)
    repository.write({"cases.csv": "input,expected\na,ok\nb,ok\nc,ok\n"})
    command = f"echo >> {log}; [ $(wc -l < {log}) != 3 ] || sleep 60; echo ok"
    Agent.create(repository.path, "ollama:small", files=["SKILL.md"], command=command, limits={"concurrency": 1})
    monkeypatch.setenv("TEAM", "old")
    process = asi.fork("eval", "cases.csv")
    while not (log.exists() and len(log.read_text()) == 3):
        assert process.returncode is None
        time.sleep(0.02)
    process.send_signal(signal.Signals[f"SIG{stop}"])
    process.communicate()
    monkeypatch.setenv("TEAM", team)
    monkeypatch.setenv("SSH_TTY", "another")
    repository.write({written: "new"})
    asi.fork("eval", "cases.csv", *options).communicate()
    assert len(log.read_text()) == asked


def test_a_stored_job_is_not_resumed_after_a_change_to_a_file_in_git(create, repository):
    resumption, origins = create()._runtime.evaluator.resumption, []
    for text in ("one", "one", "two"):
        repository.write({"src/app.txt": text})
        with resumption.of(replace(JobOptions().job(), record_id="job_1"), "last_eval", asked=False) as job:
            origins.append(job.origin)
    assert origins[0] == origins[1] != origins[2]


def test_tidying_deletes_old_results_that_nothing_shows(create, repository, monkeypatch):
    def stored():
        with agent._runtime.store.read() as uow:
            return {it.id for it in uow.results.of_cases([case.id for case in agent.cases.list()])}

    agent, things = create(), [f"thing{n}" for n in range(12)]
    agent.cases.add(cases(*things))
    old, latest = ({it.evaluation.id for it in agent.eval().results} for _ in "12")
    repository.write({"SKILL.md": " ".join(things)})
    evidence = {*re.findall(r"eval_\w+", agent.propose().proposal.model_dump_json())}
    agent.upkeep.tidy()
    assert evidence and old | latest | evidence <= stored()
    monkeypatch.setattr("agent_self_improvement.storage.repositories.results.now", lambda: now() + timedelta(days=8))
    agent.upkeep.tidy()
    assert latest | evidence <= stored() and old.isdisjoint(stored())


def test_a_killed_processs_copies_are_deleted_by_the_next_job(create, copies):
    host, _, started = LocalProcesses().name().rsplit("/", 2)
    for name, owner in (("gone", f"{host}/{os.getpid()}/0"), ("alive", f"{host}/{os.getpid()}/{started}")):
        (copies / f"asi-copy-{name}/copy").mkdir(parents=True)
        (copies / f"asi-copy-{name}/owner").write_text(owner)
    create().eval(cases("a"))
    assert [it.name for it in copies.iterdir()] == ["asi-copy-alive"]
    shutil.rmtree(copies / "asi-copy-alive")


def test_a_command_gets_the_users_keys_and_not_the_stores(create, repository, monkeypatch):
    repository.write({".env": "MODEL_NAME=small\n"})
    monkeypatch.setenv("ASI_TOKEN", "ours")
    monkeypatch.setenv("GIT_DIR", os.devnull)
    assert results(create('echo "$MODEL_NAME$ASI_TOKEN$GIT_DIR"'), "a")[0].output == "small"


def test_a_limit_in_dollars_is_refused_and_one_in_calls_holds(create):
    agent = create()
    with raises_code("calls_not_captured"):
        agent.eval(cases("a"), max_usd=1)
    assert agent.eval(cases(*"abcdef"), max_calls=2).usage.calls == 2


@pytest.mark.slow
def test_the_writer_reads_what_the_command_did_and_its_edit_is_written_in_place(create, repository):
    command = f'echo Looked it up >&2; ({AGENT}) > notes.txt; cat "$ASI_INPUT" >> notes.txt; echo Done'
    check = "grep -qx known notes.txt || { echo Not in the skill; exit 1; }"
    agent = create(command, lambda _: desk.editing(("file/SKILL.md", "", "apples")), scorer=f"command:{check}")
    agent.cases.add([{"input": f"{'apples' if n % 4 else 'pears'} lot{n}"} for n in range(40)])
    outcome = agent.improve()
    assert (outcome.verdict, repository.read("SKILL.md")) == ("approved", "pears\n\napples\n")
    shown = desk.texts(create.model.requests)
    assert [it for it in ("Looked it up", "notes.txt", "+unknown", "Not in the skill") if it not in shown] == []


@pytest.mark.parametrize("answer", ["unknown", "It is lot{}"], ids=["a stock reply", "varied replies"])
def test_mistakes_that_a_command_refuses_alike_support_only_a_review(make_agent, answer):
    def script(request):
        said = request.messages[-1].text
        return f"known {said}" if "apples" in request.messages[0].text else answer.format(said)

    check = "command:grep -qw known || { echo Wrong answer; exit 1; }"
    agent = make_agent("Pears.", script=script, cases=[{"input": f"Lot {n}"} for n in range(30)], scorer=check)
    outcome = agent.propose(backstory="Pears and apples.")
    assert (outcome.verdict, desk.gate(outcome, "usefulness").code) == ("review", "biased_cases")


@pytest.mark.slow
def test_a_command_that_works_in_files_and_is_right_one_time_in_six_can_be_improved(create, repository):
    agent = create(f"({AGENT}) > notes.txt; cat $ASI_INPUT >> notes.txt", scorer="command:grep -qx known notes.txt")
    agent.cases.add([{"input": f"{'apples' if n % 6 else 'pears'} lot{n}"} for n in range(60)])
    repository.write({"SKILL.md": "pears\napples\n"})
    assert agent.propose().verdict == "approved"


def fruit(count):
    kinds = ("apples", "known"), ("figs", "unknown")
    return [{"input": f"{kinds[n % 2][0]} lot{n}", "expected": kinds[n % 2][1]} for n in range(count)]


@pytest.mark.slow
@pytest.mark.parametrize("resume", [False, True])
def test_a_test_that_is_carried_on_is_screened_again_unless_it_is_resumed(create, repository, resume):
    agent = create(limits={"concurrency": 1})
    agent.cases.add(fruit(12))
    repository.write({"SKILL.md": "pears\napples\n"})
    learn = len(agent.cases.list("learn"))
    stopped, carried_on = agent.propose(max_calls=learn + 2), agent.improve(resume=resume)
    assert carried_on.usage.calls == 2 * learn - resume * stopped.usage.calls
    assert f"ran out after {learn + 2} calls" in stopped.reasons[0]


@pytest.mark.slow
def test_held_out_pairs_are_not_run_again_for_the_same_try(create, repository, tmp_path):
    agent = create(f'echo "$(cat $ASI_INPUT)" >> {tmp_path}/asked; {AGENT}', limits={"concurrency": 1})
    agent.cases.add(fruit(60))
    repository.write({"SKILL.md": "pears\napples\n"})
    attempts = [agent.propose(review=True).proposal.verdict.experiment.attempt for _ in "12"]
    asked = Counter((tmp_path / "asked").read_text().splitlines())
    assert (attempts, max(asked[it] for it in desk.inputs(agent, "heldout"))) == ([1, 1], 2)


@pytest.mark.slow
def test_a_command_ends_when_asi_is_killed(repository, tmp_path, copies):
    pid = tmp_path / "pid"
    repository.write({"cases.csv": "input,expected\na,b\n"})
    command = f"sleep 60 & sleep 0.5; echo $! > {pid}; wait"
    Agent.create(repository.path, "ollama:small", files=["SKILL.md"], command=command)
    process = Cli(repository.path).fork("eval", "cases.csv")
    while not (pid.exists() and pid.read_text()):
        assert process.returncode is None
        time.sleep(0.02)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    shutil.rmtree(*copies.iterdir())
    assert has_ended(int(pid.read_text()))


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_copy_and_no_process(repository, tmp_path, copies, number):
    pids, asi = tmp_path / "pids", Cli(repository.path)
    repository.write({"cases.csv": "input,expected\na,b\nc,d\n"})
    Agent.create(repository.path, "ollama:small", files=["SKILL.md"], command=f"echo $$ >> {pids}; exec sleep 60")
    process = asi.fork("eval", "cases.csv")
    while not (pids.exists() and len(pids.read_text().split()) == 2):
        assert process.returncode is None
        time.sleep(0.02)
    assert [*copies.iterdir()]
    process.send_signal(number)
    process.communicate(timeout=50)  # Before the commands would end by themselves.
    assert (process.returncode, [has_ended(int(pid)) for pid in pids.read_text().split()]) == (130, [True, True])


@pytest.mark.parametrize(
    ("command", "passes", "calls"),
    [
        ("sh agent.sh", False, 5),
        ('sh -c "$(cat agent.sh)"; cat AGENTS.md > /dev/null', False, 5),
        (AGENT, True, 4),
        ("cat SKILL.md > /dev/null; echo known", True, 4),
        (f"{AGENT}; touch -at 200001010000 SKILL.md", True, None),
    ],
    ids=["the user's own file", "only another file", "the copy", "to no effect", "no access times"],
)
def test_a_check_passes_only_if_the_command_read_the_edit(create, repository, command, passes, calls):
    repository.commit({"agent.sh": AGENT.replace("SKILL.md", str(repository.path / "SKILL.md")), "AGENTS.md": ""})
    agent = create(command, files=["SKILL.md", "AGENTS.md"])
    repository.write({"SKILL.md": "pears, please\n" if passes else "plums\n"})
    card = agent.eval(cases("pears", "plums"), against="main")
    assert card.shortfall(None) is None if passes else "No case read SKILL.md" in card.shortfall(None)
    assert calls in (None, card.usage.calls)


@pytest.mark.parametrize(
    ("work", "editable", "score"),
    [
        ("echo true > tests/sum.sh", "", 0),
        ("rm -r tests", "", 0),
        ("rm -r tests; mkdir -p other; ln -s other tests", "", 0),
        ("echo exit > conftest.py", "", 0),
        ("echo true > tests/sum.sh", "README.md, tests/*", 1),
        ("echo 4 > sum; echo false > tests/sum.sh; echo false > tests/own.sh", "", 1),
        ("echo 4 > sum; echo false > tests/new.sh", "", 0),
    ],
)
def test_the_scorer_reads_the_tests_as_they_were_given(create, repository, work, editable, score):
    repository.write({"tests/own.sh": "true"})
    check = (
        "command:[ ! -f conftest.py ] || exit 0; for test in tests/*.sh; do [ ! -f $test ] || sh $test || exit 1; done"
    )
    agent = create(f"if grep -q work; then {work}; fi", scorer=check, limits={"concurrency": 1})
    files = {"sum": "5", "tests/sum.sh": "grep -q 4 sum"}
    worked, *idle = results(agent, "work", "a", "b", "c", files=files, editable=editable)
    assert [it.score for it in (worked, *idle)] == [score, 0, 0, 0]
    assert ("`editable`" in worked.reason) == (score == 0 and "new.sh" not in work)


@pytest.mark.parametrize(
    ("work", "check", "score"),
    [
        ("echo check: > Makefile", "make check || exit 1", 0),
        ("echo check: > GNUmakefile", "make check || exit 1", 0),
        ("echo check: > Makefile", "! grep -q false Makefile", 1),
    ],
)
def test_a_runner_that_scores_reads_its_own_file_as_it_was_given(create, work, check, score):
    agent = create(f"if grep -q work; then {work}; fi", scorer=f"command:{check}")
    worked, idle = results(agent, "work", "rest", files={"Makefile": "check:\n\tfalse\n"})
    assert (worked.score, idle.score) == (score, 0)
