"""Runs the operator's tests in a process of their own."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

from agent_self_improvement._util.processes import OUR_OWN_ACCESS
from agent_self_improvement.contracts.errors import InfrastructureError, missing_extra
from agent_self_improvement.contracts.evaluation import TestRun
from agent_self_improvement.text.formatting import shorten

RESULTS = "results.xml"
USAGE_ERROR, NO_TESTS = 4, 5


@dataclass(frozen=True)
class PytestRunner:
    folder: Path
    seconds: float
    secrets: Collection[str]

    async def run(self, target: str, files: Mapping[str, str]) -> TestRun:
        if not find_spec("pytest"):
            raise missing_extra("Running tests", "all")
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            for file, text in files.items():
                (scratch / file).write_text(text, encoding="utf-8")
            try:
                status = await self._pytest(scratch if target in files else self.folder, target, scratch)
            except TimeoutError:
                return TestRun(passed=0, failed=1, summary=f"still running after {self.seconds:g} s")
            if status in (USAGE_ERROR, NO_TESTS):
                raise InfrastructureError(f"pytest found no tests at {target}. Give a path from the agent's folder.")
            return _read(scratch / RESULTS)

    async def _pytest(self, root: Path, target: str, scratch: Path) -> int:
        shown = (name for name in os.environ if not name.startswith(OUR_OWN_ACCESS))
        environment = {name: value for name in shown if (value := os.environ[name]) not in self.secrets}
        import_paths = filter(None, [str(scratch), str(self.folder), os.getenv("PYTHONPATH")])
        environment["PYTHONPATH"] = os.pathsep.join(import_paths)
        options = "-q", "-p", "no:cacheprovider", f"--junitxml={RESULTS}"
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "pytest", *options, f"{root}/{target}"),
            cwd=scratch,
            env=environment,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.DEVNULL,
        )
        try:
            return await asyncio.wait_for(process.wait(), self.seconds)
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()


def _read(results: Path) -> TestRun:
    if not results.exists():
        return TestRun(passed=0, failed=1, summary="the tests' process ended early")
    tests = [test for test in ElementTree.parse(results).iter("testcase") if test.find("skipped") is None]
    faults = [
        f"{test.get('name')}: {fault.get('message') if fault.tag == 'failure' else (fault.text or '')[-200:]}"
        for test in tests
        for fault in [*test.findall("failure"), *test.findall("error")][:1]
    ]
    if not tests:
        raise InfrastructureError("pytest ran no test, as all were skipped. A check that cannot run does not pass.")
    summary = shorten("; ".join(faults), 400) or f"{len(tests)} passed"
    return TestRun(passed=len(tests) - len(faults), failed=len(faults), summary=summary)
