"""hf:// through the real huggingface_hub, against an imitation of the Hub on loopback."""

import traceback

import pytest
from support import assert_same_batches, write_rec
from support.mock_stores import HubHandler
from support.source_kinds import IMAGES, STEPS, all_about, write_every_kind
from support.web_server import WebServer

import recfeed as rf

pytest.importorskip("aiohttp", reason="needs aiohttp")
constants = pytest.importorskip("huggingface_hub.constants", reason="needs huggingface_hub")

URL, TOKEN = "hf://datasets/me/set", "hf_dummy7d21"
APART = [image + bytes(9000) for image in IMAGES]  # too far to share a request


@pytest.fixture
def hub(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("RECFEED_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("recfeed._io.protocols.hub._RESOLVE_EVERY_S", 3600)
    with (
        WebServer(tmp_path_factory.mktemp("repository"), HubHandler) as server,
        WebServer(tmp_path_factory.mktemp("content")) as server.content,
    ):
        # Whatever ignores the options must still reach nothing else.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        server.options, server.signature = {"endpoint": server.url, "token": TOKEN}, "a%2Fb"
        server.content.trouble = lambda path: None if path.endswith(server.signature) else 403
        write_rec(server.folder / "a.rec", APART)
        server.open = lambda: rf.open(f"{URL}/a.rec", storage_options=server.options)
        yield server


def epoch(source):
    with rf.Loader(source, STEPS, batch_size=2, shuffle=True, workers=1, on_error="skip") as loader:
        return list(loader)


def test_sources_read_from_the_hub_what_they_read_from_a_disk(hub):
    write_every_kind(hub.folder)
    for kind in ("indexed.rec", "no index.rec", "parts/*.rec", "tars", "folder", "yolo/data.yaml"):
        assert all_about(URL, kind, hub.options) == all_about(hub.folder, kind)


@pytest.mark.parametrize("inner", ["", "/train"])
def test_a_set_may_lie_at_the_top_of_its_repository(hub, inner):
    for stale in hub.folder.iterdir():
        stale.unlink()
    for number, name in enumerate(["cat", "dog"]):
        (hub.folder / inner[1:] / name).mkdir(parents=True)
        (hub.folder / inner[1:] / name / "0.jpg").write_bytes(IMAGES[number])
    source = rf.open(URL + inner, storage_options=hub.options)
    assert (source.classes, source.read(1)) == (["cat", "dog"], (IMAGES[1], 1))


@pytest.mark.parametrize(
    "url", ["hf://datasets/me", "hf://datasets", "hf://datasets/me/none/a.rec"]
)
def test_what_is_no_repository_is_not_waited_out_as_an_outage(hub, url):
    with pytest.raises(rf.FormatError, match="Check the URL"):
        rf.open(url, storage_options=hub.options)


def test_a_sample_is_one_request_for_about_its_own_bytes(hub):
    source = hub.open()
    for log in (hub.requests, hub.content.requests, hub.content.sent):
        log.clear()
    for row in range(len(APART)):
        assert source.read(row)[0] == APART[row]
    assert (len(hub.requests), len(hub.content.requests)) == (0, len(APART))
    assert sum(hub.content.sent) < 1.01 * (hub.folder / "a.rec").stat().st_size


def test_an_address_that_has_expired_is_asked_for_once(hub):
    source = hub.open()
    hub.requests.clear()
    hub.signature = "new"
    assert_same_batches(epoch(source), epoch(rf.open(hub.folder / "a.rec")))
    assert sum("/resolve/" in path for path, _ in hub.requests) == 1


@pytest.mark.parametrize("is_removed", [False, True])
@pytest.mark.parametrize("shown_by", ["time", "expiry"])
def test_a_commit_gives_the_old_samples_and_then_an_error(hub, monkeypatch, is_removed, shown_by):
    expected = epoch(source := hub.open())
    write_rec(hub.folder / "a.rec", APART, range(50, 74))
    if is_removed:
        (hub.folder / "a.rec").unlink()
    assert_same_batches(epoch(source), expected)
    if shown_by == "time":
        monkeypatch.setattr("recfeed._io.protocols.hub._RESOLVE_EVERY_S", 0)
    else:
        hub.signature = "new"
    with pytest.raises(rf.FormatError, match="a.rec (has changed|was removed) since"):
        epoch(source)


def test_opening_again_gives_the_new_commit(hub):
    assert hub.open().read(0)[1] == 0
    write_rec(hub.folder / "a.rec", APART, range(50, 74))
    write_rec(hub.folder / "b.rec", APART)
    assert hub.open().read(0)[1] == 50
    assert len(rf.open(f"{URL}/*.rec", storage_options=hub.options)) == 48


def test_the_token_goes_to_the_hub_alone_and_is_never_shown(hub):
    epoch(hub.open())
    assert all(TOKEN in str(headers) for _, headers in hub.requests)
    assert TOKEN not in str(hub.content.requests)
    hub.trouble = lambda path: 403  # a gated data set
    with pytest.raises(rf.FormatError, match="access is denied") as caught:
        hub.open()
    assert TOKEN not in "".join(traceback.format_exception(caught.value))
