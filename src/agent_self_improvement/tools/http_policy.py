"""Where `http_request` may go: the operator's allow-list, and the addresses that a name may stand for."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import httpx2

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.settings import HttpSettings
from agent_self_improvement.contracts.tools import ToolDenied, ToolRefusal
from agent_self_improvement.text.formatting import shorten

Address = IPv4Address | IPv6Address

GUARD = "http"
DEFAULT_PORTS = {"http": 80, "https": 443}
PORTS = range(1, 65536)

_ENTRY = re.compile(r"(?:https?://)?(?P<host>\[[^\]]+\]|[^\s:/?#@\[\]]+)(?::(?P<port>[0-9]{1,5}))?/?", re.IGNORECASE)
# A last label that is a number makes an address in disguise, such as 127.1 or 0x7f000001.
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*(?!(?:[0-9]+|0x[0-9a-f]*)$)[a-z0-9_-]{1,63}")
_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_PROTOCOL_ASSIGNMENTS = IPv4Network("192.0.0.0/24")  # Python before 3.11.10 calls most of it global.


@dataclass(frozen=True)
class Origin:
    scheme: str
    host: str | Address
    port: int

    @classmethod
    def of(cls, url: httpx2.URL) -> "Origin":
        if url.scheme not in DEFAULT_PORTS:
            raise ToolDenied(GUARD, "The URL must start with http:// or https://.")
        if url.userinfo:
            raise ToolDenied(GUARD, "A URL may not hold a user name or password. Send an Authorization header.")
        port = DEFAULT_PORTS[url.scheme] if url.port is None else url.port
        if port not in PORTS:
            raise ToolRefusal("The URL's port must be from 1 to 65535.")
        try:
            return cls(url.scheme, _host(url), port)
        except ValueError as error:
            raise ToolRefusal(f"The URL is malformed: {error}.") from None

    def __str__(self) -> str:
        """As `http.allow` would list it."""
        host = f"[{self.host}]" if isinstance(self.host, IPv6Address) else str(self.host)
        return host if self.port in DEFAULT_PORTS.values() else f"{host}:{self.port}"


@dataclass(frozen=True)
class _Rule:
    host: str | Address
    """An address, a name, `*.name` or `*`."""
    ports: tuple[int, ...]

    def covers(self, origin: Origin) -> bool:
        if origin.port not in self.ports:
            return False
        if isinstance(self.host, str) and self.host.startswith("*."):
            return isinstance(origin.host, str) and origin.host.endswith(self.host[1:])
        return self.host in ("*", origin.host)


class HttpPolicy:
    def __init__(self, settings: HttpSettings) -> None:
        self._entries = settings.allow
        self._rules = [_rule(entry) for entry in settings.allow]
        self._private = [_network(entry) for entry in settings.private]

    def check_host(self, origin: Origin) -> None:
        if not any(rule.covers(origin) for rule in self._rules):
            raise ToolDenied(
                GUARD,
                f"{origin} is not an allowed host. Allowed hosts: {', '.join(self._entries) or 'none'} (without a "
                f'port, only 80 and 443). The operator can add "{origin}" to http.allow in asi.toml.',
            )

    def check_addresses(self, origin: Origin, addresses: Iterable[Address]) -> None:
        for address in map(_unmapped, addresses):
            if not (_is_public(address) or self._is_listed(origin, address)):
                raise ToolDenied(
                    GUARD,
                    f"{origin} is at {address}, which is not a public address. Use another host, or the operator "
                    f'can add "{address}" to http.private in asi.toml.',
                )

    def _is_listed(self, origin: Origin, address: Address) -> bool:
        hosts = {rule.host for rule in self._rules if origin.port in rule.ports}
        is_localhost = origin.host == "localhost" and "localhost" in hosts and address.is_loopback
        return is_localhost or address in hosts or any(address in network for network in self._private)


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast and address not in _PROTOCOL_ASSIGNMENTS
    if address in _NAT64:
        return _is_public(IPv4Address(address.packed[-4:]))
    if address.sixtofour:
        return _is_public(address.sixtofour)
    return address.is_global and address in _GLOBAL_UNICAST


def _unmapped(address: Address) -> Address:
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _host(url: httpx2.URL) -> str | Address:
    """The one spelling of a host, which both entries and URLs are brought to."""
    host = url.raw_host.decode().removesuffix(".")
    if "%" not in host:  # An IPv6 zone would choose the network interface.
        with suppress(ValueError):
            return _unmapped(ip_address(host))
    if len(host) > 253 or not _NAME.fullmatch(host):
        raise ValueError(f"{shorten(host, 80)!r} is neither a host name nor an IP address")
    return host


def _rule(entry: str) -> _Rule:
    if (found := _ENTRY.fullmatch(entry)) and int(found["port"] or 80) in PORTS:
        ports = (int(found["port"]),) if found["port"] else tuple(DEFAULT_PORTS.values())
        with suppress(ValueError, httpx2.InvalidURL):
            return _Rule(_pattern(found["host"]), ports)
    raise InputError(
        f"http.allow in asi.toml has {entry!r}, which is not a host. Write it as example.com, *.example.com, *, "
        "192.0.2.1 or [2001:db8::1], with or without a port such as :8080, and with no path. "
        "A network goes in http.private."
    )


def _pattern(written: str) -> str | Address:
    if written == "*":
        return written
    host = _host(httpx2.URL(f"http://{written.removeprefix('*.')}"))
    if not written.startswith("*."):
        return host
    if not isinstance(host, str):
        raise ValueError("an address has no subdomains")
    return f"*.{host}"


def _network(entry: str) -> IPv4Network | IPv6Network:
    try:
        network = ip_network(entry.removeprefix("[").replace("]", "", 1), strict=False)
    except ValueError:
        raise InputError(
            f"http.private in asi.toml has {entry!r}, which is not an address or a network. Write it as 10.0.0.5, "
            "10.0.0.0/8 or fd00::/8, with no port. A name goes in http.allow."
        ) from None
    first = _unmapped(network.network_address)
    return network if first.version == network.version else IPv4Network((first, network.prefixlen - 96))
