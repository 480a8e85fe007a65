"""What is particular to web servers: index pages, signed addresses, proxies and Retry-After."""

import email.utils
import time
import traceback
from urllib.parse import urlsplit

import pytest
from support import write_rec
from support.mock_stores import ApacheHandler, NginxHandler
from support.source_kinds import IMAGES
from support.web_server import Handler, WebServer

import recfeed as rf

pytest.importorskip("fsspec", reason="needs fsspec")
pytest.importorskip("aiohttp", reason="needs aiohttp")

NAMES = ["100%", "a+b", "a:b", "c#?", "jack-o'-lantern", "salt&copy", "two words", "x%20y", "été"]
SECRET = "s3cr3t-51c2"


@pytest.fixture(autouse=True)
def _no_proxies(monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def web(tmp_path):
    write_rec(tmp_path / "a.rec", IMAGES[:4])
    with WebServer(tmp_path) as server:
        server.rec = f"{server.url}/a.rec"
        yield server


def samples_of(source):
    return [source.read(n) for n in range(len(source))]


def write_classes(root, names):
    for number, name in enumerate(names):
        (root / name).mkdir(parents=True)
        (root / name / f"{name}.jpg").write_bytes(IMAGES[number])


@pytest.mark.parametrize("handler", [Handler, ApacheHandler, NginxHandler])
@pytest.mark.parametrize("ending", ["", "/", "?token=a%2Fb", "/*/*.jpg", "/**/*.jpg"])
def test_index_pages_give_what_the_disk_gives(tmp_path, handler, ending):
    write_classes(tmp_path / "my pets", NAMES)
    expected = rf.open(f"{tmp_path}/my pets{ending.partition('?')[0]}")
    with WebServer(tmp_path, handler) as server:
        source = rf.open(f"{server.url}/my pets{ending}")
        assert (source.classes, samples_of(source)) == (expected.classes, samples_of(expected))
    assert len(source) == len(NAMES)


@pytest.mark.parametrize("status", [400, 401, 403, 405, 501])
@pytest.mark.parametrize("pattern", ["pets", "pets/*/*.jpg"])
def test_a_refused_listing_is_an_error_at_once(web, tmp_path, status, pattern):
    write_classes(tmp_path / "pets", ["cat", "dog"])
    web.trouble = lambda path: status if path == "/pets/dog/" else None
    with pytest.raises(rf.FormatError, match=f"pets/dog.*(denied|refused).*status {status}"):
        rf.open(f"{web.url}/{pattern}")
    assert [path for path, _ in web.requests].count("/pets/dog/") <= 3


@pytest.mark.parametrize("status", [400, 403, 503])
def test_a_sibling_split_may_be_closed_but_not_lost_to_an_outage(web, tmp_path, status):
    write_classes(tmp_path / "train", ["ant", "cat"])
    write_classes(tmp_path / "val", ["cat"])
    assert rf.open(f"{web.url}/val").classes == ["ant", "cat"]
    web.trouble = lambda path: status if path.startswith("/train/") else None
    if status == 503:
        with pytest.raises(rf.FormatError, match="train cannot be read.*status 503"):
            rf.open(f"{web.url}/val", storage_options={"timeout_s": 2})
    else:
        assert rf.open(f"{web.url}/val").classes == ["cat"]


def test_a_rec_that_is_signed_alone_needs_to_be_told_its_index(web, tmp_path):
    in_order = samples_of(rf.open(tmp_path / "a.rec"))
    lines = (tmp_path / "a.idx").read_text().splitlines(keepends=True)
    (tmp_path / "a.idx").write_text("".join(reversed(lines)))
    web.trouble = lambda path: None if path.endswith(f"?{SECRET}{urlsplit(path).path}") else 403
    signed, index = (f"{web.url}/{name}?{SECRET}/{name}" for name in ("a.rec", "a.idx"))
    with pytest.raises(rf.ConfigError, match="index=.*index=False") as caught:
        rf.open(signed)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert samples_of(rf.open(signed, index=index)) == in_order[::-1]
    assert samples_of(rf.open(signed, index=False)) == in_order


def test_a_rec_without_an_idx_opens_where_that_can_be_told_or_nothing_is_signed(web, tmp_path):
    (tmp_path / "a.idx").unlink()
    assert len(rf.open(f"{web.rec}?sig=1")) == 4
    web.trouble = lambda path: None if path == "/a.rec" else 403  # as a public bucket does
    assert len(rf.open(web.rec)) == 4


@pytest.mark.parametrize("is_redirected", [False, True])
def test_a_signed_address_is_sent_as_it_was_given(web, is_redirected):
    signed = "/%61.rec?type=a%2fb&parts=1%2C2&to=%7Eme+~&star=*|[]&Signature=abc%3D"
    others = (302, {"Location": signed}) if is_redirected else 403
    web.trouble = lambda path: None if path == signed else others if ".rec" in path else 404
    source = rf.RecordIO(web.rec if is_redirected else web.url + signed, index=False)
    assert [image for image, _ in samples_of(source)] == list(IMAGES[:4])


class ProxyHandler(Handler):
    def translate_path(self, path):
        return super().translate_path(urlsplit(path).path)


@pytest.mark.parametrize(
    ("form", "no_proxy", "is_used"),
    [
        ("http://{}", "", True),
        ("{}", "localhost,10.0.0.0/8", True),
        ("http://me:pw@{}/", "", True),
        ("http://{}", "127.0.0.1", False),
        ("http://{}", "localhost, 127.0.0.0/8", False),
        ("socks5://{}", "*", False),
    ],
)
def test_the_proxy_variables_are_used(web, tmp_path, monkeypatch, form, no_proxy, is_used):
    with WebServer(tmp_path, ProxyHandler) as proxy:
        monkeypatch.setenv("http_proxy", form.format(urlsplit(proxy.url).netloc))
        monkeypatch.setenv("no_proxy", no_proxy)
        assert samples_of(rf.open(web.rec)) == samples_of(rf.open(tmp_path / "a.rec"))
    assert (bool(proxy.requests), bool(web.requests)) == (is_used, not is_used)
    sent = {headers.get("Proxy-Authorization") for _, headers in proxy.requests}
    assert sent <= {"Basic bWU6cHc=" if "@" in form else None}


@pytest.mark.parametrize("form", ["http://me:{}@{}", "socks5://me:{}@{}", "http://me:{}/x@{}"])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_fails_does_not_show_its_password(web, monkeypatch, scheme, form):
    web.trouble = lambda path: 407
    monkeypatch.setenv(f"{scheme}_proxy", form.format(SECRET, urlsplit(web.url).netloc))
    with pytest.raises(rf.FormatError, match=f"407|501|{scheme}_proxy") as caught:
        rf.open(web.rec.replace("http", scheme))
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "headers",
    [
        lambda: {"Retry-After": "1"},
        lambda: {"Retry-After": email.utils.formatdate(time.time() + 2, usegmt=True)},
        lambda: {"RateLimit": '"resolvers";r=0;t=1'},
    ],
)
def test_a_pause_that_the_server_asks_for_is_kept(web, headers):
    times = []

    def busy_at_first(path):
        times.append(time.monotonic())
        return (429, headers()) if len(times) == 1 else None

    web.trouble = busy_at_first
    assert len(rf.open(web.rec)) == 4
    assert times[1] - times[0] >= 0.99


def test_a_pause_beyond_the_limit_is_an_error_at_once(web):
    web.trouble = lambda path: (503, {"Retry-After": "90"})
    with pytest.raises(rf.FormatError, match="pause of 90 s.*timeout_s"):
        rf.open(web.rec, storage_options={"timeout_s": 60})
    assert len(web.requests) == 1
