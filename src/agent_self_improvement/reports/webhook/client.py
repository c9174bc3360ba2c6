"""Posts to the URL that an environment variable holds. That is often a secret, so nothing here repeats it."""

import hmac
from collections.abc import Mapping
from dataclasses import dataclass, field

import httpx2

from agent_self_improvement.contracts.errors import InfrastructureError, SetupError
from agent_self_improvement.contracts.settings import WebhookSettings
from agent_self_improvement.reports.webhook.outbox import POST_SECONDS

SIGNATURE_HEADER = "X-Asi-Signature"


@dataclass(frozen=True)
class HttpWebhook:
    settings: WebhookSettings
    environment: Mapping[str, str] = field(repr=False)

    def check(self) -> None:
        self._url()
        if name := self.settings.secret_variable:
            self._value(name)

    def post(self, body: bytes) -> None:
        url, headers = self._url(), {"Content-Type": "application/json", "User-Agent": "asi"}
        if name := self.settings.secret_variable:
            headers[SIGNATURE_HEADER] = "sha256=" + hmac.new(self._value(name).encode(), body, "sha256").hexdigest()
        timeout = httpx2.Timeout(POST_SECONDS).as_dict()
        request = httpx2.Request("POST", url, headers=headers, content=body, extensions={"timeout": timeout})
        if url.userinfo:
            request = next(httpx2.BasicAuth(url.username, url.password).auth_flow(request))
        try:
            # A client would log the URL. The bare transport does not, and follows no redirect.
            with httpx2.HTTPTransport() as transport:
                (response := transport.handle_request(request)).close()
        except (httpx2.HTTPError, OSError, ValueError) as error:
            raise InfrastructureError(f"Its endpoint gave no answer ({type(error).__name__}).") from None
        if not response.is_success:
            redirect = ", and redirects are not followed" if response.is_redirect else ""
            raise InfrastructureError(f"Its endpoint answered with status {response.status_code}{redirect}.")

    def _url(self) -> httpx2.URL:
        name = self.settings.url_variable
        try:
            url = httpx2.URL(self._value(name))
        except (httpx2.InvalidURL, ValueError):
            url = httpx2.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise SetupError(f"{name} holds no http or https URL.")
        return url

    def _value(self, name: str) -> str:
        if value := self.environment.get(name, "").strip():
            return value
        raise SetupError(f"{name} is not set, in the environment or in .env.")
