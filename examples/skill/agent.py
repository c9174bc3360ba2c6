"""A small command-line agent. It follows a skill, takes its task on stdin, and prints its answer.

It calls any OpenAI-compatible server: set MODEL_URL, MODEL_NAME and, if the server needs one, MODEL_API_KEY.
"""

import json
import os
import sys
from pathlib import Path
from urllib.request import Request, urlopen

_, _, skill = Path("branch-names/SKILL.md").read_text(encoding="utf-8").split("---\n", 2)
body = {
    "model": os.environ.get("MODEL_NAME", "llama3.2"),
    "messages": [{"role": "system", "content": skill.strip()}, {"role": "user", "content": sys.stdin.read()}],
    "temperature": 0,
    "max_tokens": 32,
}
request = Request(
    os.environ.get("MODEL_URL", "http://localhost:11434/v1") + "/chat/completions",
    data=json.dumps(body).encode(),
    headers={"Content-Type": "application/json", "Authorization": f"Bearer {os.environ.get('MODEL_API_KEY', 'none')}"},
)
with urlopen(request) as response:
    print(json.load(response)["choices"][0]["message"]["content"].strip().strip("`").strip())
