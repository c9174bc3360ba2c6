"""Keeps one comment on the pull request up to date. It uses only the standard library, so any Python can run it."""

import json
import os
from itertools import count
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

LONGEST_COMMENT, PAGE = 65_000, 100


def call(method: str, path: str, body: object = None) -> Any:
    request = Request(
        f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/issues/{path}",
        data=None if body is None else json.dumps(body).encode(),
        headers={
            "Authorization": f"Bearer {os.environ['TOKEN']}",
            "Accept": "application/vnd.github+json",
            "Content-Type": "application/json",
        },
        method=method,
    )
    with urlopen(request, timeout=30) as response:
        return json.load(response)


def find_comment(pull_request: str, mark: str) -> int | None:
    """A reply that quotes our comment has the mark too, but not at its start."""
    for page in count(1):
        comments = call("GET", f"{pull_request}/comments?per_page={PAGE}&page={page}")
        for comment in comments:
            if (comment.get("body") or "").startswith(mark):
                return int(comment["id"])
        if len(comments) < PAGE:
            break
    return None


def main() -> None:
    pull_request, mark = os.environ["PULL_REQUEST"], f"<!-- asi-check {os.environ['NAME']} -->"
    summary = Path(os.environ["RESULTS"], "summary.md").read_text(encoding="utf-8")
    if len(summary) > LONGEST_COMMENT:  # At a line's end, so that no case's text is left outside its code span.
        summary = summary[:LONGEST_COMMENT].rpartition("\n")[0] + "\n\nThe rest is in the job's summary."
    body = {"body": f"{mark}\n{summary}"}
    try:
        if (comment := find_comment(pull_request, mark)) is None:
            call("POST", f"{pull_request}/comments", body)
        else:
            call("PATCH", f"comments/{comment}", body)
    except OSError as error:  # A pull request from a fork gets a token that cannot write. The verdict stands.
        print(f"::warning::No comment was written ({error}). It needs the permission 'pull-requests: write'.")


if __name__ == "__main__":
    main()
