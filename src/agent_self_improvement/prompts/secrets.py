"""Finds credentials by their known shapes. Guessing by entropy would flag every order number."""

import pkgutil
import re
from collections.abc import Callable
from functools import cache

from agent_self_improvement.text.personal import REDACTED, without_keys

MODEL_PROVIDER_KEYS = {
    "model provider key": re.compile(r"\bsk-(?=[\w-]*\d)[A-Za-z0-9_-]{20,}"),
    "Google API key": re.compile(r"\bAIza[\w-]{35}"),
    "Hugging Face token": re.compile(r"\bhf_[A-Za-z0-9]{30,}"),
}
DETECTORS = (
    "aws:AWSKeyDetector",
    "azure_storage_key:AzureStorageKeyDetector",
    "basic_auth:BasicAuthDetector",
    "github_token:GitHubTokenDetector",
    "gitlab_token:GitLabTokenDetector",
    "private_key:PrivateKeyDetector",
    "pypi_token:PypiTokenDetector",
    "sendgrid:SendGridDetector",
    "slack:SlackDetector",
    "stripe:StripeDetector",
)


def kinds_in(text: str) -> list[str]:
    return sorted({kind for kind, pattern in _patterns() if pattern.search(text)})


def without_secrets(text: str, finds: Callable[[str], object]) -> str:
    """`finds` says only whether a text holds a secret, so the smallest piece that does is taken out."""
    text = without_keys(text)
    for piece in (r"[^\s\"']+", r".+", r"(?s).+"):
        if not finds(text):
            break
        text = re.sub(piece, lambda found: REDACTED if finds(found[0]) else found[0], text)
    return text


@cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    # Only the detectors' patterns are used: their own scan would send a find to its issuer to verify it.
    detectors = (pkgutil.resolve_name(f"detect_secrets.plugins.{name}")() for name in DETECTORS)
    library = [(detector.secret_type, pattern) for detector in detectors for pattern in detector.denylist]
    return [*MODEL_PROVIDER_KEYS.items(), *library]
