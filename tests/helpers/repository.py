"""A real git repository, and a small agent for it that is a shell script."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

AGENT = 'read -r thing _; if grep -qw -e "$thing" SKILL.md; then echo known; else echo unknown; fi'
"""It knows the things that SKILL.md mentions."""


def cases(*things):
    return [{"input": thing, "expected": "known"} for thing in things]


@dataclass
class Repository:
    path: Path

    @classmethod
    def holding(cls, path, files):
        path.mkdir(parents=True, exist_ok=True)
        (made := cls(path)).git("init", "-q", "--initial-branch=main")
        made.commit(files)
        return made

    def git(self, *arguments):
        settings = "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"
        done = subprocess.run(["git", *settings, *map(str, arguments)], cwd=self.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def write(self, files):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-qm", "A change", "--allow-empty")

    def clone(self, path, *options):
        self.git("clone", "-q", *options, self.path.as_uri(), path)
        return Repository(path)

    def contents(self):
        """Everything but git's folder and the store."""
        files = (it for it in self.path.rglob("*") if {".git", ".asi"}.isdisjoint(it.relative_to(self.path).parts))
        return {str(it.relative_to(self.path)): it.read_bytes() if it.is_file() else None for it in files}
