"""Data at URLs, on a web server that misbehaves and in fsspec's memory. See also test_s3.py."""

import itertools
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
import warnings
from dataclasses import replace
from unittest import mock

import pytest
from support import DATA, assert_same_batches, write_rec
from support.source_kinds import IMAGES, KINDS, STEPS, all_about, index, write_every_kind
from support.tar_shards import labelled, write_tar
from support.waiting import HANG_S, eventually, is_blocked
from support.web_server import Handler, WebServer

import recfeed as rf
from recfeed._cli.main import main
from recfeed._core.errors import without_secrets
from recfeed._io.cache import Cache, digest
from recfeed._io.settings import Settings

fsspec = pytest.importorskip("fsspec", reason="needs fsspec")
aiohttp = pytest.importorskip("aiohttp", reason="needs aiohttp")

SHORT_STALL = aiohttp.ClientTimeout(sock_read=0.3)
SECRET = "s3cr3t-9a7b"


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("RECFEED_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="module")
def every_kind(tmp_path_factory):
    root = write_every_kind(tmp_path_factory.mktemp("kinds"))
    memory = fsspec.filesystem("memory")
    memory.put(f"{root}/", "/kinds", recursive=True)
    with WebServer(root) as server:
        yield root, {"memory": "memory://kinds", "web": server.url}
    memory.rm("/kinds", recursive=True)


@pytest.fixture
def web(tmp_path):
    """It has a.rec, whose records lie too far apart to share a request."""
    write_rec(tmp_path / "a.rec", [image + bytes(9000) for image in IMAGES])
    with WebServer(tmp_path) as server:
        server.rec = f"{server.url}/a.rec"
        yield server


def loader_of(source, **options):
    return rf.Loader(source, STEPS, **{"batch_size": 4, "shuffle": True, "workers": 2, **options})


def impatience(source):
    """A short timeout_s only where reads must fail: on a busy machine it fails valid ones too."""
    client = source._file.remote._client
    return mock.patch.object(client, "_settings", replace(client._settings, timeout_s=0.2))


def epoch(source, **options):
    with loader_of(source, **options) as loader:
        return list(loader)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("store", ["memory", "web"])
def test_every_source_reads_from_a_url_what_it_reads_from_a_disk(every_kind, store, kind):
    root, urls = every_kind
    assert all_about(urls[store], kind) == all_about(root, kind)


@pytest.mark.parametrize(
    "options", [{"workers": 0}, {"prefetch": 0}, {"isolation": "process"}, {"isolation": "fork"}]
)
def test_any_workers_give_the_same_batches(every_kind, options):
    root, urls = every_kind
    assert all_about(urls["memory"], "masks", **options) == all_about(root, "masks")


def test_a_file_url_is_a_path(every_kind):
    assert all_about(f"file://{every_kind[0]}", "folder") == all_about(every_kind[0], "folder")


def test_reads_are_under_way_together_and_before_their_batches(web, tmp_path):
    for n in range(64):
        (tmp_path / f"{n}.jpg").write_bytes(IMAGES[0])
    source = rf.Images([f"{web.url}/{n}.jpg" for n in range(64)])
    # No request is answered until there are 48, which is twelve batches.
    arrivals, together = itertools.count(), threading.Barrier(48, timeout=HANG_S)

    def hold_back(path):
        if next(arrivals) < 48:
            together.wait()

    web.trouble = hold_back
    with loader_of(source) as loader:
        assert len(list(loader)) == 16
        stats, text = loader.stats(), loader.explain()
    assert (stats["read_ahead"], stats["requests"], stats["retries"]) == (64, 64, 0)
    assert stats["read_mb"] == 64 * len(IMAGES[0]) / 2**20
    assert "from URLs" in text
    assert "64 requests" in text


def test_what_is_read_ahead_is_bounded(web, tmp_path, monkeypatch):
    monkeypatch.setattr("recfeed._loader.readahead.MOST_BYTES", 8 * len(IMAGES[0]))
    (tmp_path / "0.jpg").write_bytes(IMAGES[0])
    with loader_of(rf.Images([f"{web.url}/0.jpg"] * 5000), batch_size=2) as loader:
        for taken, _ in enumerate(itertools.islice(loader, 60), 1):
            assert len(web.requests) <= 2 * (taken + 2) + 8


def test_neighbours_share_a_request(web):
    with loader_of(rf.open(web.rec), shuffle=False, batch_size=12) as loader:
        list(loader)
        assert loader.stats()["requests"] == 2


@pytest.mark.parametrize("trouble", [500, 503, 429, "cut", "hang"])
def test_a_passing_failure_is_tried_again(web, tmp_path, monkeypatch, trouble):
    source = rf.open(web.rec)
    monkeypatch.setitem(source._file.remote._client.protocol.fs.kwargs, "timeout", SHORT_STALL)
    troubles = iter([trouble] * 3)
    web.trouble = lambda path: next(troubles, None)
    with loader_of(source) as loader:
        assert_same_batches(list(loader), epoch(rf.open(tmp_path / "a.rec")))
        assert loader.stats()["retries"] > 0


@pytest.mark.parametrize("trouble", [503, "hang"])
def test_an_outage_is_an_error_that_skips_nothing_and_can_be_outlived(web, tmp_path, trouble):
    source = rf.open(web.rec)
    web.trouble = lambda path: trouble
    with loader_of(source, on_error="skip") as loader:
        with impatience(source):
            batches = iter(loader)
            with pytest.raises(rf.FormatError, match="a.rec cannot be read.*tries.*timeout_s"):
                next(batches)
        web.trouble = lambda path: None
        assert_same_batches(list(batches), epoch(rf.open(tmp_path / "a.rec")))


def test_timeout_s_ends_the_wait_for_a_silent_store(web):
    web.trouble = lambda path: "hang"
    with pytest.raises(rf.FormatError, match="no answer in time"):
        rf.open(web.rec, storage_options={"timeout_s": 0.2})


def test_a_store_that_never_answered_is_not_waited_for(web):
    web.trouble = lambda path: 503
    with pytest.raises(rf.FormatError, match="3 tries.*status 503"):
        rf.open(web.rec)


@pytest.mark.parametrize(
    ("trouble", "error", "text"),
    [
        (404, FileNotFoundError, "no such file"),
        (403, rf.FormatError, "access is denied"),
        ("no ranges", rf.FormatError, "does not serve ranges"),
    ],
)
def test_a_lasting_failure_says_what_it_is(web, trouble, error, text):
    web.trouble = lambda path: trouble
    with pytest.raises(error, match=text):
        rf.open(web.rec)


@pytest.mark.parametrize("change", ["same size", "shorter", "removed"])
@pytest.mark.parametrize("store", ["web", "memory"])
def test_a_file_that_changes_under_the_loader_is_an_error(web, tmp_path, store, change):
    memory, name = fsspec.filesystem("memory"), f"/{tmp_path.name}.tar"
    path = write_tar(tmp_path / "a.tar", labelled(IMAGES))
    memory.pipe(name, path.read_bytes())
    source = rf.open(f"{web.url}/a.tar" if store == "web" else f"memory:/{name}")
    data = path.read_bytes()
    path.unlink()
    memory.rm(name)
    if change != "removed":
        path.write_bytes(
            data := data[:600] if change == "shorter" else data.replace(b"7\0\0", b"8\0\0")
        )
        memory.pipe(name, data)
    with pytest.raises(rf.FormatError, match=".tar (has changed|was removed) since it was opened"):
        epoch(source, on_error="skip")


def test_damage_at_a_url_is_found_as_on_a_disk(web, tmp_path):
    source = rf.open(path := tmp_path / "a.rec")
    index(source)
    data, at = bytearray(path.read_bytes()), lambda row: source._location(row).offset
    data[at(2)] ^= 1
    data[at(4) + 6] ^= 1
    data[at(6) + 7] ^= 0x20
    data[at(9) + 900] ^= 1
    path.write_bytes(data[: at(22) + 50])
    tables = bytearray((tmp_path / "a.seek").read_bytes())
    tables[24 + 8 * 12 + 5] ^= 1
    (tmp_path / "a.seek").write_bytes(tables)

    def outcome(where):
        with (
            pytest.warns(rf.DataWarning) as heard,
            loader_of(rf.open(where), on_error="replace") as loader,
        ):
            batches = list(loader)
        said = [*(str(w.message) for w in heard), *map(str, loader.errors)]
        return batches, [text.replace(web.url, str(tmp_path)) for text in said]

    (got, told), (expected, local) = outcome(web.rec), outcome(path)
    assert_same_batches(got, expected)
    assert told == local
    assert len(told) == 9


def test_a_missing_image_is_one_bad_sample(web, tmp_path):
    (tmp_path / "0.jpg").write_bytes(IMAGES[0])
    source = rf.Images(["0.jpg", "1.jpg", tmp_path / "0.jpg"], root=web.url)
    with pytest.warns(rf.DataWarning, match=f"{web.url}/1.jpg, sample 1.*No such file"):
        (batch,) = epoch(source, on_error="skip", shuffle=False)
    assert batch.indices.tolist() == [0, 2]


@pytest.mark.parametrize("waits_in", ["the read-ahead", "a worker"])
def test_close_gets_through_while_a_store_hangs(web, tmp_path, waits_in):
    (tmp_path / "0.jpg").write_bytes(IMAGES[0])
    source = rf.Images(["absent.jpg", "0.jpg"], root=web.url)
    # A substitute is not known ahead, so the worker itself asks for it.
    asked = itertools.count()
    is_late = lambda: waits_in == "the read-ahead" or next(asked) > 0  # noqa: E731
    web.trouble = lambda path: "hang" if path == "/0.jpg" and is_late() else None
    loader = loader_of(source, on_error="replace", prefetch=0)
    before = set(threading.enumerate())
    closer = threading.Thread(target=lambda: web.is_holding.wait() and loader.close())
    closer.start()
    with pytest.raises(rf.RecfeedError, match="closed"):
        next(iter(loader))
    closer.join()
    assert not [t for t in set(threading.enumerate()) - before if t.name.startswith("recfeed")]


def test_ctrl_c_ends_a_program_that_waits_for_a_store(web):
    script = (
        f"import recfeed as rf; source = rf.open({web.rec!r}); print(flush=True); input()\n"
        "next(iter(rf.Loader(source, batch_size=4)))"
    )
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as process:
        try:
            process.stdout.readline()
            web.trouble = lambda path: "hang"
            print(file=process.stdin, flush=True)
            assert web.is_holding.wait(HANG_S)
            # While it still starts up, the signal may land in a finalizer, where Python drops it.
            assert eventually(lambda: is_blocked(process.pid))
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=HANG_S)[1].endswith("KeyboardInterrupt\n")
        finally:
            process.kill()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_loader_in_use_survives_pickling_and_a_fork(web, tmp_path):
    expected = epoch(rf.open(tmp_path / "a.rec"))
    with loader_of(rf.open(web.rec)) as loader:
        batches = iter(loader)
        first = next(batches)
        assert_same_batches(epoch(pickle.loads(pickle.dumps(loader)).source), expected)
        if not (child := os.fork()):
            try:
                assert_same_batches([first, *batches], expected)
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        assert_same_batches([first, *batches], expected)


@pytest.mark.parametrize(
    "form", ["http://me:{}@{}/a.rec", "http://{1}/a.rec?user=me&sig={0}", "http://{1}/a.rec?{0}"]
)
def test_secrets_are_used_and_never_shown(web, tmp_path, capsys, form):
    url = form.format(SECRET, web.url.removeprefix("http://"))
    options = {"headers": {"X-Token": SECRET}}
    path = tmp_path / "a.rec"
    path.write_bytes(path.read_bytes()[:-9500])
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        source = rf.open(url, storage_options=options)
        with loader_of(source, on_error="skip") as loader:
            assert len(list(loader)) == 6
    assert all(headers["X-Token"] == SECRET for _, headers in web.requests)
    assert any(name.startswith("/a.idx") for name, _ in web.requests)
    (bad,) = loader.errors
    shown = [repr(source), loader.explain(), loader.state_dict(), loader.stats(), vars(bad), bad]
    shown += [warning.message for warning in heard] + [source._storage.settings]
    shown += rf.Images([url]).names
    report = rf.check(url, storage_options=options)
    shown += [report, report.problems, report.as_dict(), report.html()]
    for command in ("info", "check"):
        assert main([command, url, "--json"]) == 1
    for web.trouble in (lambda path: 500, lambda path: 403, lambda path: "cut"):
        with impatience(source), pytest.raises(rf.FormatError) as caught:
            source[0]
        shown += traceback.format_exception(caught.value)
    assert SECRET not in str([*map(str, shown), capsys.readouterr()])


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://id:a/b+c@bucket/x.rec is", "s3://***@bucket/x.rec is"),
        ("https://token@host/x", "https://***@host/x"),
        ("(https://h/x.rec?X-Amz-Signature=1&b=2), and", "(https://h/x.rec?***), and"),
        ("HTTP://h/x.rec?token.", "HTTP://h/x.rec?***."),
        ("http://h/my set.rec?a'b is gone. Is it?", "http://h/my set.rec?*** is gone. Is it?"),
        ("ftp://me:two words@h/x", "ftp://***@h/x"),
        ("az://box/x.rec?sig=1", "az://box/x.rec?***"),
        pytest.param(f"https://me:{'x' * 9000}@h/x", "https://***@h/x", id="long"),
        *[(same, same) for same in ["http://h:80/a@2x.png", "s3://b/x-?.tar", "abfs://c@a/x"]],
    ],
)
def test_only_the_secret_part_of_a_url_is_hidden(text, shown):
    assert without_secrets(text) == shown


@pytest.mark.parametrize("form", ["http://me:{}/x@{}/a.rec", "http://{1}/gone/a b.rec?{0}"])
def test_no_error_in_a_chain_holds_a_secret(web, form):
    url = form.format(SECRET, web.url.removeprefix("http://"))
    for call in (rf.open, rf.check, rf.RecordWriter, lambda url: rf.Images([url])[0]):
        with pytest.raises(rf.RecfeedError) as caught:
            call(url)
        error = caught.value
        while error is not None:
            assert SECRET not in f"{error} {error!r} {vars(error)}"
            error = error.__cause__ or error.__context__


@pytest.mark.parametrize(
    ("url", "options", "text"),
    [
        ("nowhere://a.rec", None, "fsspec cannot open nowhere://a.rec.*Protocol not known"),
        ("zip://a.rec::memory://b.zip", None, "inside an archive"),
        ("memory://a.rec", "anon", "must be a dict"),
        ("memory://a.rec", {"timeout_s": 0}, "above 0"),
        ("memory://a.rec", {"cache_mb": "1"}, "above 0"),
        ("memory://a.rec", {"cache_dir": "."}, "needs cache_mb"),
        ("memory://a.rec", {"cache_dir": os.devnull, "cache_mb": 1}, "cache cannot be kept"),
        ("memory://a.rec", {"asynchronous": True}, "cannot set"),
    ],
)
def test_what_cannot_be_honoured_is_refused(url, options, text):
    with pytest.raises(rf.ConfigError, match=text):
        rf.open(url, storage_options=options)


def test_a_url_without_fsspec_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec.utils", None)
    with pytest.raises(rf.ConfigError, match="pip install .fsspec"):
        rf.open("memory://a.rec")


def cached(web, tmp_path, kind, cache_mb):
    """An epoch's batches and its counts, from a source opened anew."""
    options = {"cache_dir": tmp_path / "cache", "cache_mb": cache_mb}
    with loader_of(rf.open(f"{web.url}/{kind}", storage_options=options), prefetch=0) as loader:
        return list(loader), loader.stats()


def cache_files(tmp_path):
    return list((tmp_path / "cache").glob("*/*/*"))


def test_the_cache_serves_later_runs_until_the_file_changes(web, tmp_path):
    index(rf.open(path := tmp_path / "a.rec"))
    for hits in (0, 48):  # a record and its entry in the .seek file
        batches, stats = cached(web, tmp_path, "a.rec", 10)
        assert_same_batches(batches, epoch(rf.open(path)))
        assert stats["cache_hits"] >= hits
    assert (stats["requests"], stats["without_table"]) == (0, 0)
    index(rf.open(write_rec(path, [image + bytes(9000) for image in IMAGES], range(50, 74))))
    assert_same_batches(cached(web, tmp_path, "a.rec", 10)[0], epoch(rf.open(path)))


def test_the_cache_tells_files_apart_by_their_query_but_not_by_their_signature(web, tmp_path):
    for part in (0, 1):
        write_rec(tmp_path / f"{part}a.rec", IMAGES[:4], [part] * 4)
        write_tar(tmp_path / f"{part}a.tar", labelled(IMAGES[:4], 4 * part))
    translate, send = Handler.translate_path, Handler.send_header

    def chosen(self, path):
        return translate(self, f"/{path[-1]}{path[1:]}")

    def stamped_alike(self, name, value):  # as by a server that goes by size and time
        send(self, name, '"1"' if name == "ETag" else value)

    options = {"cache_dir": tmp_path / "cache", "cache_mb": 10}
    with mock.patch.multiple(Handler, translate_path=chosen, send_header=stamped_alike):
        for signature, part, hits in [("a", 0, 0), ("a", 1, 0), ("b", 1, 4)]:
            url = f"{web.rec}?X-Amz-Signature={signature}&part={part}"
            source = rf.RecordIO(url, storage_options=options)
            with loader_of(source, prefetch=0) as loader:
                assert [batch.targets.tolist() for batch in loader] == [[part] * 4]
                assert loader.stats()["cache_hits"] >= hits
            shard = rf.TarShards(url.replace(".rec", ".tar"))
            assert shard.names[3].endswith((f"000{4 * part + 3}", f"000{4 * part + 3}.jpg"))


def test_a_cached_image_is_checked_once_in_each_run(web, tmp_path):
    for n in range(4):
        (tmp_path / f"{n}.jpg").write_bytes(IMAGES[n])
    cached(web, tmp_path, "{0..3}.jpg", 10)
    (tmp_path / "2.jpg").write_bytes(IMAGES[9])
    options = {"cache_dir": tmp_path / "cache", "cache_mb": 10}
    source = rf.open(f"{web.url}/{{0..3}}.jpg", storage_options=options)
    for requests in (5, 0):
        web.requests.clear()
        assert [source.read(n)[0] for n in range(4)] == [IMAGES[n] for n in (0, 1, 9, 3)]
        assert len(web.requests) == requests


def test_a_damaged_cache_entry_is_read_again(web, tmp_path):
    expected, _ = cached(web, tmp_path, "a.rec", 10)
    first, second, third = cache_files(tmp_path)[:3]
    third.write_bytes(first.read_bytes())
    first.write_bytes(first.read_bytes()[:-1] + b"x")
    second.write_bytes(b"")
    batches, stats = cached(web, tmp_path, "a.rec", 10)
    assert_same_batches(batches, expected)
    assert stats["cache_hits"] == 21


def test_a_full_cache_keeps_what_is_in_use_and_gives_up_the_rest(web, tmp_path):
    write_rec(tmp_path / "b.rec", [image + bytes(9001) for image in IMAGES])
    for name, cache_mb, room in [("a.rec", 0.12, 10), ("b.rec", 0.12, 10), ("a.rec", 0.05, 4)]:
        options = {"cache_dir": tmp_path / "cache", "cache_mb": cache_mb}
        source = rf.open(f"{web.url}/{name}", storage_options=options)
        with loader_of(source, prefetch=0) as loader:
            list(loader)
            before = loader.stats()["cache_hits"]
            list(loader)
            assert loader.stats()["cache_hits"] - before == room
        assert sum(path.stat().st_size for path in cache_files(tmp_path)) <= cache_mb * 2**20


def test_ranks_that_share_a_cache_stay_within_its_size(web, tmp_path):
    options = {"cache_dir": str(tmp_path / "cache"), "cache_mb": 0.12}
    script = (
        f"import recfeed as rf, sys; source = rf.open({web.rec!r}, storage_options={options})\n"
        "loader = rf.Loader(source, batch_size=3, shuffle=True, seed=int(sys.argv[1]))\n"
        "print(sorted(int(n) for _ in 'ab' for _, labels in loader for n in labels))"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    ranks = [subprocess.Popen([sys.executable, "-c", script, n], **pipes) for n in "12"]
    for out, err in [rank.communicate() for rank in ranks]:
        assert (json.loads(out), err) == (sorted([*range(24)] * 2), b"")
    assert 0 < len(cache_files(tmp_path)) <= 10


def test_version_1_of_a_cache_entry_is_read(tmp_path):
    cache = Cache(Settings.checked({"cache_dir": tmp_path, "cache_mb": 1}))
    cache.put(digest("key"), digest("version"), b"the bytes")
    (entry,) = tmp_path.glob("*/*/*")
    assert entry.read_bytes() == (DATA / "formats" / "version1.span").read_bytes()
    assert cache.get(digest("key"))[:2] == (b"the bytes", digest("version"))
