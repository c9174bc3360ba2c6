"""The command line's names for the arguments and methods that messages suggest."""

import shlex

from agent_self_improvement._util.advice import AdviceTranslator

NAMES = {
    "against": "--against",
    "backstory": "--backstory",
    "base_url": "--base-url",
    "columns": "--column",
    "encoding": "--encoding",
    "estimate": "--estimate",
    "expected": "--expected",
    "files": "--file",
    "input": "--input",
    "insight": "--insight",
    "keep_version": "--keep-version",
    "max_calls": "--max-calls",
    "max_usd": "--max-usd",
    "model": "--model",
    "name": "--name",
    "resume": "--resume",
    "reviewed": "--reviewed",
    "scale": "--scale",
    "settings": "--set",
    "share": "--share",
    "sheet": "--sheet",
    "user": "--user",
    "variables": "--var",
    "with_users": "--with-users",
    "workflow": "--workflow",
    "agent.cases.doubted()": "`asi cases list --doubted`",
    "agent.cases.edit()": "`asi cases edit ID --expected TEXT`",
    "agent.improve(refit=True)": "`asi improve --refit`",
    "agent.improve(use_cache=False)": "`asi improve --no-cache`",
    "agent.memory.held()": "`asi memory list --held`",
    "agent.propose()": "`asi propose`",
    "agent.restore()": "`asi restore`",
    "agent.trials.stop()": "`asi trial --stop`",
}


def _with_value(flag: str, value: object) -> str:
    values = [f"{key}={each}" for key, each in value.items()] if isinstance(value, dict) else [str(value)]
    return " ".join(f"{flag} {shlex.quote(each)}" for each in values)


for_cli = AdviceTranslator(NAMES, _with_value)
