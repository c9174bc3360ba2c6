"""What a case's clean copy costs, in a git repository of 20,000 files with a .venv and a node_modules.

    python benchmarks/copies.py [--files N] [--cases N] [--seconds S]

It takes the CPU time of whole evaluations of a command that changes a file, less that in an empty repository.
A slow command has more copies in use at a time.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agent_self_improvement import Agent

FILES_A_FOLDER, FILE_BYTES, DEPENDENCY_FILES = 50, 2000, 5000
COMMAND = "echo x >> README.md && .venv/bin/python -S -c '' && cat node_modules/0/0"


def fill(folder, files):
    for number in range(files):
        (place := folder / str(number // FILES_A_FOLDER)).mkdir(parents=True, exist_ok=True)
        (place / str(number)).write_text("ok".ljust(FILE_BYTES))


def create(folder, files, pause):
    fill(folder / "src", files)
    fill(folder / "node_modules", DEPENDENCY_FILES if files else 1)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
    (folder / ".gitignore").write_text(".venv/\nnode_modules/\n")
    (folder / "README.md").write_text("Read me.\n")
    for arguments in (("init", "-q"), ("add", "-A")):
        subprocess.run(["git", *arguments], cwd=folder, check=True)
    return Agent.create(folder, "ollama:unused", files=["README.md"], command=f"sleep {pause} && {COMMAND}")


def seconds(agent, cases):
    rows = [{"input": str(number), "expected": "ok"} for number in range(cases)]
    began = time.process_time()
    card = agent.eval(rows)
    if card.score != 1:
        raise SystemExit(f"The command did not work in its copy: {card.results[0].evaluation.error}")
    return time.process_time() - began


def measure(agent, cases):
    seconds(agent, 1)  # For the imports.
    return seconds(agent, 1), seconds(agent, cases)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--cases", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=0, help="how long the command takes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        agents = (
            create(Path(name, it), files, options.seconds) for it, files in (("large", options.files), ("empty", 0))
        )
        large, empty = (measure(agent, options.cases) for agent in agents)
        began = time.process_time()
        shutil.copytree(Path(name, "large/src"), Path(name, "plain"))
        shutil.rmtree(Path(name, "plain"))
        plain = time.process_time() - began
    one, many = (mine - floor for mine, floor in zip(large, empty, strict=True))
    rows = {
        f"A case, as the mean of {options.cases}": many / options.cases,
        "A job of one case": one,
        "`shutil.copytree` and `rmtree`": plain,
    }
    print("| | Seconds | Ratio |\n|---|---|---|")
    print(*(f"| {title} | {value:.2f} | {value / plain:.2f} |" for title, value in rows.items()), sep="\n")


if __name__ == "__main__":
    main()
