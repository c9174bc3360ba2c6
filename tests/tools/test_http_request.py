"""Every call goes to a loopback server of the test's own. Other addresses meet only the policy, which has no I/O."""

import asyncio
import datetime
import gzip
import json
import random
import socket
import ssl
import threading
import time
import tracemalloc
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from itertools import chain, repeat
from types import SimpleNamespace

import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from agent_self_improvement.contracts.errors import InfrastructureError, InputError
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.settings import HttpSettings, Settings
from agent_self_improvement.contracts.tools import RunContext, ToolDenied, ToolRefusal
from agent_self_improvement.testing.suites import ToolContract
from agent_self_improvement.tools.function_tool import FunctionTool
from agent_self_improvement.tools.http_policy import HttpPolicy, Origin
from agent_self_improvement.tools.http_request import HttpRequest, resolve_name

CONTEXT = RunContext(RunId.random(), None, None, {}, False)
LOOPBACK = "127.0.0.1"
PUBLIC = "93.184.216.34"
TEXT = {"Content-Type": "text/plain"}
GZIP = {**TEXT, "Content-Encoding": "gzip"}


class Site(ThreadingHTTPServer):
    """`pages` maps a path to a status, headers, and bytes or an iterable of them."""

    def __init__(self, tls=None):
        super().__init__((LOOPBACK, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.pages, self.seen = {"/": (200, TEXT, b"hello")}, []
        self.host = f"shop.test:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body))
        status, headers, content = self.server.pages[self.path]
        with suppress(ConnectionError):  # The tool hangs up once it has enough.
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.writelines([content] if isinstance(content, bytes) else content)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def log_message(self, *arguments):
        pass


class FakeResolver:
    def __init__(self, answers=(LOOPBACK,)):
        self.answers, self.asked = answers, []

    async def __call__(self, name):
        self.asked.append(name)
        return self.answers


@pytest.fixture
def start_site():
    sites = []

    def start(tls=None):
        sites.append(Site(tls))
        return sites[-1]

    yield start
    for site in sites:
        site.shutdown()
        site.server_close()


@pytest.fixture
def site(start_site):
    return start_site()


def requester(*allow, resolve=None, private=(LOOPBACK,), **limits):
    settings = Settings(model="test:agent", http=HttpSettings(allow=allow, private=private, **limits))
    return HttpRequest(settings, resolve or FakeResolver())


async def fetch(site, page, **limits):
    site.pages["/"] = page
    return await requester(site.host, **limits)(site.url)


def redirect(location, status=302):
    return status, {"Location": location}, b""


def admits(url, allow, addresses=(PUBLIC,), private=()):
    policy, origin = HttpPolicy(HttpSettings(allow=allow, private=private)), Origin.of(httpx2.URL(url))
    try:
        policy.check_host(origin)
        policy.check_addresses(origin, map(ip_address, addresses))
    except ToolDenied:
        return False
    return True


class TestAsATool(ToolContract):
    @pytest.fixture
    def tool(self, site):
        return FunctionTool("http_request", requester(site.host))

    @pytest.fixture
    def arguments(self, site):
        return {"url": site.url}

    def test_every_argument_is_described(self, tool):
        described = [name for name, field in tool.spec.parameters["properties"].items() if field["description"]]
        assert described == ["url", "method", "headers", "body"]
        assert tool.spec.description.startswith("Sends an HTTP request")
        assert not tool.traits.repeatable

    @pytest.mark.parametrize("body", [{"name": "Åse", "sizes": [1, None]}, [1, "2"], {}])
    async def test_an_object_or_a_list_goes_as_json(self, tool, site, body):
        await tool.call({"url": site.url, "method": "POST", "body": body}, CONTEXT)
        assert (json.loads(site.seen[0].body), site.seen[0].headers["Content-Type"]) == (body, "application/json")

    async def test_a_denial_keeps_its_guard(self, tool, site):
        with pytest.raises(ToolDenied) as denied:
            await tool.call({"url": site.url.replace("shop", "other")}, CONTEXT)
        assert denied.value.guard == "http"


@pytest.mark.parametrize(
    ("entry", "allowed", "refused"),
    [
        ("shop.test", "https://SHOP.test./a", "https://shop.test:8443"),
        ("Shop.TEST.", "http://shop.test", "http://www.shop.test"),
        ("HTTPS://shop.test/", "https://shop.test", "https://shop.test.other.test"),
        ("shop.test:8080", "http://shop.test:8080", "http://shop.test"),
        ("http://shop.test:80/", "http://shop.test", "https://shop.test"),
        ("*.shop.test", "https://a.b.shop.test", "https://shop.test"),
        ("*.shop.test", "https://a.shop.test", "https://workshop.test"),
        ("*", "https://any.test", "https://any.test:22"),
        ("*:8080", "http://any.test:8080", "http://any.test"),
        ("Bücher.test", "https://xn--bcher-kva.test", "https://bucher.test"),
        ("*.xn--bcher-kva.test", "https://a.bücher.test", "https://a.bucher.test"),
        ("[2001:DB8:0::1]:81", "http://[2001:db8::1]:81", "http://[2001:db8::2]:81"),
        ("my_service", "http://my_service", "http://my_service.test"),
    ],
)
def test_an_entry_is_read_as_people_type_it(entry, allowed, refused):
    assert (admits(allowed, [entry]), admits(refused, [entry]), admits(allowed, [])) == (True, False, False)


@pytest.mark.parametrize(
    ("key", "entry"),
    [
        *(("allow", entry) for entry in ["https://shop.test/api", "ftp://shop.test", "ann@shop.test", "a.test,b.test"]),
        *(("allow", entry) for entry in ["shop.test:0", "shop.test:65536", "shop.test:*", "8080", ".shop.test"]),
        *(("allow", entry) for entry in ["*shop.test", "a.*.test", "*.", "*.10.0.0.1", "10.0.0.0/8", "10.0.0.256"]),
        *(("allow", entry) for entry in ["::1", "[shop.test]", "[fe80::1%eth0]", "a b.test"]),
        *(("private", entry) for entry in ["shop.test", "10.0.0.1:80", "10.0.0.0/33", "*"]),
    ],
)
def test_a_wrong_entry_is_named_with_the_fix(key, entry):
    with pytest.raises(InputError, match=rf"http\.{key} in asi\.toml.*Write it as") as wrong:
        HttpRequest(Settings(model="test:agent", http={key: [entry]}))
    assert repr(entry) in str(wrong.value)


@pytest.mark.parametrize(
    "address",
    [
        *["127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.0.1", "169.254.1.1", "100.64.0.1", "192.0.0.100"],
        *["224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1", "fec0::1", "fd00::1", "ff0e::1", "2001::1"],
        *["::ffff:10.0.0.1", "::ffff:224.0.0.1", "::10.0.0.1", "64:ff9b::7f00:1", "64:ff9b:1::1", "2002:a00:1::"],
    ],
)
def test_one_address_that_is_not_public_refuses_the_name_unless_it_is_listed(address):
    assert not admits("http://shop.test", ["*"], [PUBLIC, address])
    assert admits("http://shop.test", ["*"], [PUBLIC, address], private=[address])


@pytest.mark.parametrize("address", [PUBLIC, "2606:2800::1", f"::ffff:{PUBLIC}", f"64:ff9b::{PUBLIC}", "2002:5db8::"])
def test_a_public_address_passes_in_each_of_its_forms(address):
    assert admits("http://shop.test", ["shop.test"], [address])


@pytest.mark.parametrize(
    ("url", "allow", "address", "private", "expected"),
    [
        ("http://shop.test", ["shop.test"], "10.1.2.3", ["10.1.0.1/16"], True),
        ("http://shop.test", ["shop.test"], "10.2.2.3", ["10.1.0.0/16"], False),
        ("http://shop.test", ["shop.test"], "::ffff:10.1.2.3", ["10.1.0.0/16"], True),
        ("http://shop.test", ["shop.test"], "fd00::1", ["[fd00::1]"], True),
        ("http://10.0.0.1", [], "10.0.0.1", ["10.0.0.1"], False),
        ("http://10.0.0.1", ["*"], "10.0.0.1", [], False),
        ("http://10.0.0.1", ["10.0.0.1"], "10.0.0.1", [], True),
        ("http://shop.test:81", ["*:81", "10.0.0.1:81"], "10.0.0.1", [], True),
        ("http://shop.test", ["*", "10.0.0.1:81"], "10.0.0.1", [], False),
        ("http://localhost", ["localhost"], "::1", [], True),
        ("http://localhost", ["localhost"], "10.0.0.1", [], False),
        ("http://localhost", ["*", "localhost:81"], "127.0.0.1", [], False),
        ("http://shop.test", ["*", "localhost"], "127.0.0.1", [], False),
    ],
)
def test_a_private_address_is_opened_only_as_far_as_it_is_listed(url, allow, address, private, expected):
    assert admits(url, allow, [address], private) is expected


@pytest.mark.parametrize(
    "url",
    ["http://", "http://a..test", "http://a.test:0", "http://a.test:65536", "http://127.1", "http://[fe80::1%25a]"],
)
def test_a_malformed_host_or_port_has_no_origin(url):
    with pytest.raises(ToolRefusal, match=r"malformed|port must"):
        Origin.of(httpx2.URL(url))


async def test_the_checked_address_is_used_under_the_name_that_was_asked_for(site):
    site.pages["/a%20b?q=1"] = site.pages["/"]
    resolve = FakeResolver()
    result = await requester(site.host, resolve=resolve)(f"{site.url}/a b?q=1#top", body={})
    assert result == "HTTP 200 OK\nContent-Type: text/plain\n\nhello"
    assert (resolve.asked, site.seen[0].headers["Host"], site.seen[0].body) == (["shop.test"], site.host, b"")


@pytest.mark.parametrize(("host", "asked"), [(LOOPBACK, []), ("localhost", ["localhost"])])
async def test_a_listed_address_or_localhost_needs_no_private_entry(site, host, asked):
    host, resolve = f"{host}:{site.server_port}", FakeResolver()
    assert (await requester(host, resolve=resolve, private=())(f"http://{host}")).endswith("hello")
    assert resolve.asked == asked


async def test_the_default_resolver_gives_addresses():
    assert await resolve_name(LOOPBACK) == [LOOPBACK]


async def test_a_host_that_is_not_allowed_is_not_even_looked_up(site):
    resolve = FakeResolver()
    with pytest.raises(ToolDenied, match=rf'Allowed hosts: other.test .* add "{site.host}" to http.allow in asi.toml'):
        await requester("other.test", resolve=resolve)(site.url)
    assert (resolve.asked, site.seen) == ([], [])


async def test_an_allowed_name_at_a_private_address_is_denied(site):
    with pytest.raises(ToolDenied, match=r'add "127.0.0.1" to http.private'):
        await requester(site.host, private=())(site.url)
    assert not site.seen


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        ({"url": "ftp://HOST"}, ToolDenied, "http:// or https://"),
        ({"url": "http://ann:secret@HOST"}, ToolDenied, "user name or password"),
        ({"url": "HOST/a"}, ToolRefusal, "http:// or https://"),
        ({"url": "http://HOST/a\r\nb"}, ToolRefusal, "malformed"),
        ({"headers": {"hOsT": "other.test"}}, ToolDenied, "hOsT may not be set"),
        ({"headers": {"Content-Length": "0"}}, ToolDenied, "may not be set"),
        ({"headers": {"Transfer-Encoding": "chunked"}}, ToolDenied, "may not be set"),
        ({"headers": {"Host ": "other.test"}}, ToolRefusal, "not a header name"),
        ({"headers": {"X-Note": "a\r\nX-Other: b"}}, ToolRefusal, "one line"),
        ({"headers": {"X-Note": "Åse"}}, ToolRefusal, "ASCII"),
        ({"method": "POST", "body": [float("nan")]}, ToolRefusal, "body cannot be sent"),
        ({"method": "POST", "body": "\ud800"}, ToolRefusal, "body cannot be sent"),
    ],
)
async def test_a_wrong_call_sends_nothing(site, call, kind, message):
    url = call.get("url", site.url).replace("HOST", site.host)
    with pytest.raises(ToolRefusal, match=message) as refused:
        await requester(site.host)(**call | {"url": url})
    assert (type(refused.value), site.seen) == (kind, [])


async def test_text_goes_as_it_is_and_the_callers_headers_replace_the_defaults(site):
    await requester(site.host)(site.url, "PUT", {"content-type": " text/csv ", "accept": "text/html"}, "å,1")
    sent = site.seen[0]
    assert (sent.method, sent.body) == ("PUT", "å,1".encode())
    assert (sent.headers.get_all("Content-Type"), sent.headers.get_all("Accept")) == (["text/csv"], ["text/html"])


async def test_proxy_variables_netrc_and_cookies_are_ignored(site, start_site, tmp_path, monkeypatch):
    proxy = start_site()
    (tmp_path / "netrc").write_text("default login ann password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, f"http://{LOOPBACK}:{proxy.server_port}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    site.pages["/in"] = 302, {"Location": "/", "Set-Cookie": "a=b"}, b""
    await requester(site.host)(f"{site.url}/in")
    assert (proxy.seen, site.seen[1].headers["Authorization"], site.seen[1].headers["Cookie"]) == ([], None, None)


@pytest.mark.parametrize(
    ("status", "method", "then"),
    [(301, "POST", "GET"), (302, "POST", "GET"), (302, "PUT", "PUT"), (303, "PUT", "GET"), (307, "POST", "POST")],
)
async def test_a_redirect_keeps_or_drops_the_method_and_body_as_a_browser_does(site, status, method, then):
    site.pages["/old"] = redirect("/", status)
    result = await requester(site.host)(f"{site.url}/old", method, {"X-Key": "k", "Content-Type": "text/csv"}, "a")
    last = site.seen[1]
    assert result.startswith(f"HTTP 200 OK\nRedirected to: {site.url}/\n")
    assert (last.method, last.headers["X-Key"]) == (then, "k")
    assert (last.body, last.headers["Content-Type"]) == ((b"", None) if then == "GET" else (b"a", "text/csv"))


@pytest.mark.parametrize("differs", ["name", "port"])
async def test_headers_stay_behind_once_a_redirect_leaves_the_origin(site, start_site, differs):
    other = start_site() if differs == "port" else site
    host = other.host if differs == "port" else f"www.{site.host}"
    site.pages["/out"], other.pages["/back"] = redirect(f"http://{host}/back"), redirect(site.url)
    await requester(site.host, host)(f"{site.url}/out", headers={"X-Key": "k"})
    keys = {request.path: request.headers["X-Key"] for request in site.seen + other.seen}
    assert keys == {"/out": "k", "/back": None, "/": None}


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("http://other.test:{}", "not an allowed host"),
        ("http://shop.test:{}", "not a public address"),
        ("ftp://shop.test:{}", "http:// or https://"),
        ("http://ann:secret@shop.test:{}", "user name or password"),
    ],
)
async def test_a_redirect_meets_every_check(site, start_site, location, message):
    other, first = start_site(), f"localhost:{site.server_port}"
    site.pages["/"] = redirect(location.format(other.server_port))
    with pytest.raises(ToolDenied, match=f"was sent, but its redirect .*{message}"):
        await requester(first, other.host, private=())(f"http://{first}")
    assert not other.seen


async def test_five_redirects_are_followed_and_a_sixth_is_not(site):
    site.pages |= {f"/{number}": redirect(f"/{number - 1 or ''}") for number in range(1, 7)}
    with pytest.raises(ToolDenied, match="over 5 times"):
        await requester(site.host)(f"{site.url}/6")
    assert site.seen[-1].path == "/1"
    assert (await requester(site.host)(f"{site.url}/5")).endswith("hello")


@pytest.mark.parametrize(
    ("page", "ending"),
    [
        ((503, {"Retry-After": "3"}, b"busy"), "HTTP 503 Service Unavailable\nRetry-After: 3\n\nbusy"),
        ((204, {}, b""), "HTTP 204 No Content"),
        (redirect("http://shop.test:port"), "HTTP 302 Found\nLocation: http://shop.test:port"),
        ((404, {"Content-Type": "Application/Problem+JSON"}, '"å"'.encode()), '\n\n"å"'),
        ((200, {"Content-Type": "text/html; charset=latin-1"}, b"\xe5"), "\n\nå"),
        ((200, {"Content-Type": "text/csv; charset=unknown"}, b"a\xff\n\n"), "\n\na\ufffd\n\n"),
        ((200, {"Content-Type": "text/csv; charset=hex"}, b"a"), "charset is not supported.]"),
        ((200, {"Content-Type": "text/csv; charset=idna"}, b"a"), "charset is not supported.]"),
        ((200, {"Content-Type": "image/png", "Content-Length": "4"}, b"\x89PNG"), "not shown: image/png, 4 bytes.]"),
        ((200, {"Content-Type": "audio/ogg"}, repeat(b"\0" * 1000)), "not shown: audio/ogg, unknown size.]"),
        ((200, GZIP, gzip.compress(b"hello")), "\n\nhello"),
        ((200, {"Content-Encoding": "deflate"}, zlib.compress(b"hello")), "\n\nhello"),
        ((200, {"Content-Encoding": "gzip, gzip"}, gzip.compress(gzip.compress(b"a"))), "supported: gzip, gzip.]"),
    ],
    ids=lambda value: ascii(value) if isinstance(value, str) else "",
)
async def test_any_answer_is_a_result_with_the_status_first(site, page, ending):
    result = await fetch(site, page)
    assert result.startswith(f"HTTP {page[0]} ")
    assert result.endswith(ending)


async def test_a_head_request_has_no_body(site):
    site.pages["/"] = 200, {**GZIP, "Content-Length": "500"}, b""
    assert await requester(site.host)(site.url, "HEAD") == "HTTP 200 OK\nContent-Type: text/plain"


async def test_a_body_is_cut_only_past_the_limit(site):
    assert (await fetch(site, (200, TEXT, b"12345"), max_bytes=5)).endswith("\n\n12345")
    endless = await fetch(site, (200, TEXT, repeat(b"123")), max_bytes=5)
    assert endless.endswith("\n\n12312\n[The body was cut at 5 bytes: http.max_bytes in asi.toml.]")


async def test_a_compressed_body_is_cut_without_being_unpacked_whole(site):
    site.pages["/"] = 200, GZIP, gzip.compress(b"a" * 50_000_000)
    tracemalloc.start()
    try:
        result = await requester(site.host)(site.url)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result.split("\n")[3:] == ["a" * 100_000, "[The body was cut at 100,000 bytes: http.max_bytes in asi.toml.]"]
    assert peak < 25_000_000


async def test_a_compressed_stream_is_cut_on_the_wire_too(site):
    padded = await fetch(site, (200, GZIP, chain([gzip.compress(b"a")], repeat(b"\0" * 100))), max_bytes=1000)
    assert "\n\na\n[The body was cut" in padded
    text = random.Random(0).randbytes(200_000).hex()
    long = await fetch(site, (200, GZIP, gzip.compress(text.encode())), max_bytes=1000)
    assert f"\n\n{text[:1000]}\n[The body was cut" in long


@pytest.mark.parametrize("headers", [GZIP, {"Content-Length": "100"}])
async def test_a_broken_answer_is_an_outage(site, headers):
    with pytest.raises(InfrastructureError, match=f"{site.host} failed with"):
        await fetch(site, (200, headers, b"not all of it"))


async def test_the_time_limit_ends_a_slow_drip(site):
    drip = (time.sleep(0.02) or b"a" for _ in range(500))
    with pytest.raises(InfrastructureError, match=r"0\.2 s.*http\.seconds"):
        await fetch(site, (200, TEXT, drip), seconds=0.2)


async def test_look_ups_and_redirects_share_the_time_limit(site):
    async def slow(name):
        await asyncio.sleep(0.1)
        return [LOOPBACK]

    with pytest.raises(InfrastructureError, match=r"http\.seconds"):
        await fetch(site, redirect("/"), resolve=slow, seconds=0.3)


async def test_a_name_that_does_not_resolve_is_an_outage(site):
    async def failing(name):
        raise socket.gaierror("Name or service not known")

    for resolve in (failing, FakeResolver([])):
        with pytest.raises(InfrastructureError, match=r"shop\.test could not be resolved"):
            await requester(site.host, resolve=resolve)(site.url)


async def test_a_refused_connection_is_an_outage():
    with socket.socket() as closed:
        closed.bind((LOOPBACK, 0))
        host = f"shop.test:{closed.getsockname()[1]}"
        with pytest.raises(InfrastructureError, match=f"{host} failed with Connect"):
            await requester(host, seconds=5)(f"http://{host}")


async def test_the_next_address_is_tried_when_one_does_not_connect(site):
    with socket.socket() as closed:
        try:
            closed.bind(("127.0.0.2", site.server_port))
        except OSError:
            pytest.skip("There is no second loopback address.")
        resolve = FakeResolver(["127.0.0.2", LOOPBACK])
        assert (await requester(site.host, resolve=resolve, private=["127.0.0.0/8"])(site.url)).endswith("hello")


@pytest.fixture
def certificate(tmp_path):
    """A file with a self-signed certificate for shop.test, and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=shop.test"), datetime.timedelta(days=1)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("shop.test")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, tmp_path / "shop.pem"
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(signed.public_bytes(pem) + secret)
    return path


async def test_tls_announces_and_verifies_the_name(start_site, certificate, monkeypatch):
    tls, announced = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    tls.load_cert_chain(certificate)
    tls.sni_callback = lambda connection, name, context: announced.append(name)
    site = start_site(tls)
    with pytest.raises(InfrastructureError, match="certificate"):
        await requester(site.host)(site.url)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    request = requester(f"*:{site.server_port}")
    assert (await request(site.url)).endswith("hello")
    with pytest.raises(InfrastructureError, match=r"not valid for 'other\.test'"):
        await request(site.url.replace("shop", "other"))
    assert (announced, len(site.seen)) == (["shop.test", "shop.test", "other.test"], 1)
