"""The built-in tool `http_request`."""

import asyncio
import re
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from ipaddress import ip_address
from typing import Any, Literal

import httpx2

from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.tools import ToolDenied, ToolRefusal
from agent_self_improvement.text.formatting import counted, shorten
from agent_self_improvement.tools.http_policy import GUARD, Address, HttpPolicy, Origin

Resolver = Callable[[str], Awaitable[Sequence[str]]]
Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
Body = str | dict[str, Any] | list[Any] | None

MOST_REDIRECTS = 5

_DEFAULT_HEADERS = {"User-Agent": "agent-self-improvement", "Accept": "*/*", "Accept-Encoding": "gzip"}
_RESERVED_HEADERS = re.compile("host|content-length|transfer-encoding|te|trailer|connection|keep-alive|upgrade|expect")
_SHOWN_HEADERS = ("Content-Type", "Location", "Link", "Retry-After", "Allow", "ETag", "Last-Modified")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[\t -~]*")
_TEXT_TYPE = re.compile(r"|text/.+|.+[/+-](json|jsonl|ndjson|xml|yaml|toml|javascript|sql|graphql|urlencoded)")
# Only one layer: stacked ones can keep the decoder busy past any time limit without giving a byte.
_READABLE_ENCODINGS = ("", "identity", "gzip", "deflate")


async def resolve_name(host: str) -> list[str]:
    answers = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in answers]


@dataclass(frozen=True)
class _Hop:
    """The request as it stands after some redirects."""

    method: str
    url: httpx2.URL
    headers: dict[str, str]
    body: Body

    def request(self, address: Address, connect_seconds: float) -> httpx2.Request:
        """Aimed at the checked address, so that nothing looks the name up a second time."""
        text, data = (self.body, None) if isinstance(self.body, str) else (None, self.body)
        headers = httpx2.Headers({"Host": self.url.netloc.decode(), **_DEFAULT_HEADERS})
        if text:
            headers["Content-Type"] = "text/plain; charset=utf-8"
        headers.update(self.headers)
        extensions = {"sni_hostname": str(Origin.of(self.url).host), "timeout": {"connect": connect_seconds}}
        url = self.url.copy_with(host=str(address))
        try:
            return httpx2.Request(self.method, url, headers=headers, content=text, json=data, extensions=extensions)
        except ValueError as error:
            raise ToolRefusal(f"The body cannot be sent: {error}.") from None

    def redirected(self, status: int, url: httpx2.URL) -> "_Hop":
        headers = self.headers if Origin.of(url) == Origin.of(self.url) else {}
        if (status == 303 and self.method != "HEAD") or (status in (301, 302) and self.method == "POST"):
            kept = {name: value for name, value in headers.items() if not name.lower().startswith("content-")}
            return _Hop("GET", url, kept, None)
        return replace(self, url=url, headers=headers)


class HttpRequest:
    """Sends an HTTP request to an allowed host and follows redirects. Returns the status, then the body as text.

    Args:
        url: The full URL, starting with http:// or https://.
        method: The HTTP method.
        headers: Request headers. Host and Content-Length are set for you.
        body: Text is sent as it is. An object or a list is sent as JSON.
    """

    def __init__(self, settings: Settings, resolve: Resolver = resolve_name) -> None:
        self._settings = settings.http
        self._policy = HttpPolicy(settings.http)
        self._resolve = resolve

    async def __call__(
        self, url: str, method: Method = "GET", headers: dict[str, str] | None = None, body: Body = None
    ) -> str:
        if method in ("GET", "HEAD") and not body:
            body = None  # Models fill in "" or {}, and some servers refuse a GET that has a body.
        hop = _Hop(method, _absolute_url(url), _checked_headers(headers or {}), body)
        try:
            async with asyncio.timeout(self._settings.seconds):
                return await self._follow(hop)
        except TimeoutError:
            raise InfrastructureError(
                f"The request to {Origin.of(hop.url)} did not finish in {self._settings.seconds:g} s, though it may "
                "have arrived. Try again later, or the operator can raise http.seconds in asi.toml."
            ) from None

    async def _follow(self, first: _Hop) -> str:
        hop, addresses = first, await self._checked_addresses(first.url)
        for redirects in range(MOST_REDIRECTS + 1):
            async with self._exchange(hop, addresses) as response:
                target = _redirect_target(hop.url, response)
                if target is None:
                    head = _head(response, hop.url if redirects else None)
                    body = await _body(response, self._settings.max_bytes)
                    return f"{head}\n\n{body}" if body else head
            if redirects == MOST_REDIRECTS:
                break
            try:
                addresses = await self._checked_addresses(target)
            except ToolRefusal as refusal:
                sent = f"The request was sent, but its redirect to {shorten(str(target), 200)} was not followed."
                raise ToolDenied(GUARD, f"{sent} {refusal}") from None
            hop = hop.redirected(response.status_code, target)
        raise ToolDenied(GUARD, f"The request was sent, but redirected over {MOST_REDIRECTS} times. Use another URL.")

    async def _checked_addresses(self, url: httpx2.URL) -> list[Address]:
        origin = Origin.of(url)
        self._policy.check_host(origin)  # First, as a look-up alone can carry data out.
        addresses = await self._look_up(origin.host) if isinstance(origin.host, str) else [origin.host]
        self._policy.check_addresses(origin, addresses)
        return addresses

    async def _look_up(self, name: str) -> list[Address]:
        try:
            if answers := await self._resolve(name):
                return [ip_address(answer) for answer in dict.fromkeys(answers)]
            cause = "it has no address"
        except OSError as error:
            cause = str(error)
        raise InfrastructureError(
            f"The name {name} could not be resolved ({cause}). Check its spelling and the network."
        )

    @asynccontextmanager
    async def _exchange(self, hop: _Hop, addresses: list[Address]) -> AsyncIterator[httpx2.Response]:
        # A bare transport knows no proxies, .netrc or cookies. A new one shares no connection between two names.
        try:
            async with (
                httpx2.AsyncHTTPTransport(verify=self._tls) as transport,
                aclosing(await self._send(transport, hop, addresses)) as response,
            ):
                yield response
        except httpx2.HTTPError as error:
            raise InfrastructureError(
                f"The request to {Origin.of(hop.url)} failed with {type(error).__name__}: "
                f"{shorten(str(error), 200) or 'no detail'}. Check the URL and that the server is up."
            ) from error

    async def _send(self, transport: httpx2.AsyncHTTPTransport, hop: _Hop, addresses: list[Address]) -> httpx2.Response:
        *earlier, last = addresses
        for address in earlier:
            with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):  # Nothing was sent, so nothing is repeated.
                share = self._settings.seconds / len(addresses)
                return await transport.handle_async_request(hop.request(address, share))
        return await transport.handle_async_request(hop.request(last, self._settings.seconds))

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx2.create_ssl_context()


def _absolute_url(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text.strip())
    except (httpx2.InvalidURL, ValueError) as error:
        raise ToolRefusal(f"The URL is malformed: {shorten(str(error), 200)}") from None
    if not url.scheme or "://" not in text:
        raise ToolRefusal("The URL must start with http:// or https://.")
    return url


def _checked_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ToolRefusal(f"{name!r} is not a header name. Use letters, digits and hyphens.")
        if _RESERVED_HEADERS.fullmatch(name.lower()):
            raise ToolDenied(GUARD, f"The header {name} may not be set. Leave it out.")
        if not _HEADER_VALUE.fullmatch(value):
            raise ToolRefusal(f"The value of the header {name} must be one line of printable ASCII.")
    return {name: value.strip() for name, value in headers.items()}


def _redirect_target(url: httpx2.URL, response: httpx2.Response) -> httpx2.URL | None:
    """None also for a Location that is no URL, so that the model sees the answer as it came."""
    with suppress(httpx2.InvalidURL, ValueError):
        if response.has_redirect_location:
            return url.join(response.headers["Location"])
    return None


def _head(response: httpx2.Response, redirected_to: httpx2.URL | None) -> str:
    lines = [f"HTTP {response.status_code} {response.reason_phrase}"]
    if redirected_to:
        lines.append(f"Redirected to: {redirected_to}")
    lines += [f"{name}: {response.headers[name]}" for name in _SHOWN_HEADERS if name in response.headers]
    return "\n".join(shorten(line, 1000) for line in lines)


async def _body(response: httpx2.Response, limit: int) -> str:
    kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    encoding = response.headers.get("Content-Encoding", "").lower()
    if not _TEXT_TYPE.fullmatch(shorten(kind, 255)):
        length = response.headers.get("Content-Length", "")
        size = counted(int(length), "byte") if length.isdecimal() else "unknown size"
        return f"[The body is not text, and is not shown: {shorten(kind, 100)}, {size}.]"
    if encoding not in _READABLE_ENCODINGS:
        return f"[The body is not shown, as its Content-Encoding is not supported: {shorten(encoding, 100)}.]"
    content, is_cut = await _read(response, limit)
    try:
        text = content.decode(response.encoding or "utf-8", errors="replace")
    except (LookupError, ValueError):  # Python also has codecs that are no charsets, such as hex.
        return "[The body is not shown, as its charset is not supported.]"
    return f"{text}\n[The body was cut at {counted(limit, 'byte')}: http.max_bytes in asi.toml.]" if is_cut else text


async def _read(response: httpx2.Response, limit: int) -> tuple[bytes, bool]:
    """Bounded twice, as compressed bytes may stand for a great deal or for nothing. Also says whether it was cut."""
    received, content = bytearray(), bytearray()
    async with aclosing(response.aiter_raw()) as chunks:
        async for chunk in chunks:
            received += chunk
            if len(received) > limit:
                break
    try:
        stream = httpx2.ByteStream(bytes(received))
        for chunk in httpx2.Response(response.status_code, headers=response.headers, stream=stream).iter_bytes():
            content += chunk
            if len(content) > limit:
                break
    except httpx2.DecodingError:
        if len(received) <= limit:  # Otherwise it is our own cut that broke the stream.
            raise
    return bytes(content[:limit]), max(len(received), len(content)) > limit
