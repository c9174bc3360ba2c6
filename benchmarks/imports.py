"""Times `asi cases add` on 10,000 and 100,000 cases, as a new process with its start-up, and gives its peak memory."""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import openpyxl

from agent_self_improvement import Agent

SIZES = 10_000, 100_000


def rows(count):
    dice = random.Random(0)
    for number in range(count):
        yield f"Ticket {number}: {' '.join(f'word{dice.randrange(5000)}' for _ in range(14))}", f"label_{number % 77}"


def write(path, count):
    if path.suffix == ".xlsx":
        sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()
        for row in (("input", "expected"), *rows(count)):
            sheet.append(row)
        return book.save(path)
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            return csv.writer(file).writerows([("input", "expected"), *rows(count)])
        return file.writelines(json.dumps({"input": text, "expected": label}) + "\n" for text, label in rows(count))


def measure(suffix, count):
    with tempfile.TemporaryDirectory() as folder:
        Agent.create(folder, "ollama:unused")
        write(path := Path(folder, f"cases{suffix}"), count)
        command, started = [sys.executable, "-m", "agent_self_improvement", "cases", "add", path], time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL).pid, 0)
        seconds = time.perf_counter() - started
        assert (status, Agent.open(folder).status.learn_cases > 0) == (0, True)
    return seconds, usage.ru_maxrss / 1024


if __name__ == "__main__":
    for suffix in sys.argv[1:] or (".csv", ".jsonl", ".xlsx"):
        (small, _), (large, peak) = (measure(suffix, count) for count in SIZES)
        print(f"{suffix}: {small:.1f} s, then {large:.1f} s ({large / small:.1f} times) and {peak:.0f} MB", flush=True)
