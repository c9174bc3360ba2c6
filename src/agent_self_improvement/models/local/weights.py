"""Finds a local model's GGUF file: on disk, on the Hugging Face hub, or by converting SmolLM once."""

import os
import re
import sys
from pathlib import Path

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import huggingface_hub as hub
from filelock import FileLock

from agent_self_improvement.contracts.errors import AsiError, SetupError
from agent_self_improvement.text.formatting import shorten

SMOLLM = re.compile(r"HuggingFaceTB/(SmolLM2-[\w.]+-Instruct|SmolLM3-3B)")
SOURCE_FILES = ["config.json", "tokenizer*.json", "chat_template.jinja", "model*.safetensors"]
HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(/(?P<file>.+\.gguf))?")
PREFERRED_QUANTISATIONS = ("q4_k_m", "q8_0", "q4_0")


def find_gguf(name: str) -> Path:
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if path.is_dir():
        return path / _choose([file.name for file in path.iterdir()], name)
    on_hub = HUB_NAME.fullmatch(name)
    if not on_hub or on_hub["repo"].endswith(".gguf"):
        raise SetupError(f"There is no model at {name}. Give a GGUF file's path, or a hub repository as OWNER/NAME.")
    try:
        return _cached(on_hub["repo"], on_hub["file"])
    except AsiError:
        raise
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        raise SetupError(
            f"Could not fetch {name} from the Hugging Face hub ({shorten(str(error), 160)}). "
            "Check the name and the network, or give a GGUF file's path."
        ) from error


def _cached(repo: str, file: str | None) -> Path:
    """Once a model is here, it loads with no network."""
    target = hub.cached_assets_path("agent-self-improvement", repo, file or "default") / "model.gguf"
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            partial = target.with_suffix(".partial")
            _fetch(repo, file, partial)
            partial.replace(target)
    return target


def _fetch(repo: str, file: str | None, target: Path) -> None:
    if file is None and SMOLLM.fullmatch(repo):
        from agent_self_improvement.models.local.smollm_gguf import convert

        source = hub.snapshot_download(repo, allow_patterns=SOURCE_FILES)
        print(f"Converting {repo} for llama.cpp. This happens once.", file=sys.stderr)
        convert(Path(source), target)
    else:
        file = file or _choose(hub.list_repo_files(repo), repo)
        Path(hub.hf_hub_download(repo, file, local_dir=target.parent)).replace(target)


def _choose(files: list[str], where: str) -> str:
    models = sorted(file for file in files if file.endswith(".gguf") and "mmproj" not in file and "-of-" not in file)
    if not models:
        raise SetupError(f"{where} holds no single-file GGUF model. Name one that does; only SmolLM is converted.")
    return next((file for kind in PREFERRED_QUANTISATIONS for file in models if kind in file.lower()), models[0])
