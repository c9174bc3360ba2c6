"""Takes one task through the steps that a user would, on a real model, and prints the figures.

    python benchmarks/real_task.py FOLDER [--scorer calls] [--model M]

FOLDER holds `prompt.txt`, `cases.csv` and `test.csv` (or `.jsonl`), and `tools.py` if the task has tools.
"""

import argparse
import ast
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def asi(folder, *arguments):
    started = time.monotonic()
    command = [sys.executable, "-m", "agent_self_improvement", "-C", folder, *map(str, arguments), "--json"]
    result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return result | {"seconds": round(time.monotonic() - started)}


def tool_options(task, folder):
    source = task / "tools.py"
    if not source.exists():
        return []
    shutil.copyfile(source, Path(folder, source.name))
    functions = [node.name for node in ast.parse(source.read_bytes()).body if isinstance(node, ast.FunctionDef)]
    return ["--tools", ",".join(f"tools:{name}" for name in functions)]


def report(title, result, *fields):
    print(title, json.dumps({name: result.get(name) for name in (*fields, "usage", "seconds")}), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=lambda text: Path(text).resolve())
    parser.add_argument("--scorer", default="exact")
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--folder", help="Keep the agent here. Running again resumes.")
    options = parser.parse_args()
    task, folder = options.task, options.folder or tempfile.mkdtemp(prefix="asi-benchmark-")
    (cases,), (test,) = task.glob("cases.*"), task.glob("test.*")

    Path(folder).mkdir(exist_ok=True)
    if not Path(folder, "asi.toml").exists():
        settings = ["--model", options.model, "--prompt", task / "prompt.txt", "--scorer", options.scorer]
        asi(folder, "init", *settings, *tool_options(task, folder))
    asi(folder, "cases", "add", cases)
    if asi(folder, "show")["version"] == 1:
        report("improve", asi(folder, "improve"), "verdict", "evidence", "reasons")
    report("after", asi(folder, "eval", test), "version", "score", "cases", "errors")
    report("before", asi(folder, "eval", test, "--version", 1), "version", "score", "cases", "errors")


if __name__ == "__main__":
    main()
