"""Data on a real S3 server, which is started on loopback."""

import json
import os
import socket
import threading
import traceback

import pytest
from support import assert_same_batches, s3_server, write_rec
from support.source_kinds import IMAGES, KINDS, STEPS, all_about, write_every_kind
from support.waiting import HANG_S

import recfeed as rf
from recfeed._cli.main import main

pytest.importorskip("s3fs", reason="needs s3fs")
pytestmark = [
    pytest.mark.skipif(
        not s3_server.find_weed(), reason="needs SeaweedFS: weed on the PATH, or in RECFEED_WEED"
    ),
    pytest.mark.xdist_group("s3"),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        server = s3_server.S3Server(tmp_path_factory.mktemp("s3"))
        # Code that forgot its storage_options would be refused here, and reach nothing else.
        stray = {"AWS_ACCESS_KEY_ID": "stray", "AWS_SECRET_ACCESS_KEY": "stray"}
        stray["AWS_ENDPOINT_URL"] = server.options["endpoint_url"]
        stray["RECFEED_CACHE"] = str(tmp_path_factory.mktemp("cache"))
        for name, value in {**s3_server.ENVIRONMENT, **stray}.items():
            patch.setenv(name, value)
        root = write_every_kind(tmp_path_factory.mktemp("kinds"))
        with server:
            server.root, server.url = root, server.upload(root, "kinds")
            yield server


@pytest.fixture
def run(server, capsys):
    def run(*arguments):
        flags = [f"--storage-option={name}={value}" for name, value in server.options.items()]
        status = main([*map(str, arguments), *flags, "--json"])
        out = capsys.readouterr().out
        assert status == 0, out
        return json.loads(out.replace(server.url, str(server.root)))

    return run


@pytest.mark.parametrize("kind", KINDS)
def test_every_source_reads_from_s3_what_it_reads_from_a_disk(server, kind):
    assert all_about(server.url, kind, server.options) == all_about(server.root, kind)


@pytest.mark.parametrize("kind", ["plain.rec", "folder"])
def test_options_that_only_botocore_can_honour_give_the_same(server, kind):
    options = {**server.options, "requester_pays": True}
    assert all_about(server.url, kind, options) == all_about(server.root, kind)


@pytest.mark.parametrize("special", [{}, {"requester_pays": True}])
@pytest.mark.parametrize("size", [None, 100])
def test_an_object_that_is_overwritten_is_an_error(server, tmp_path, special, size):
    write_rec(tmp_path / "a.rec", IMAGES)
    url = server.upload(tmp_path, tmp_path.name) + "/a.rec"
    source = rf.open(url, storage_options={**server.options, **special})
    other = write_rec(tmp_path / "b.rec", IMAGES, range(50, 74)).read_bytes()
    server.fs.pipe_file(url, other[:size])
    with pytest.raises(rf.FormatError, match="a.rec has changed since it was opened"):
        source[9]


def test_a_wrong_secret_is_an_error_that_does_not_show_it(server):
    secret = s3_server.SECRET + "x"
    with pytest.raises(
        rf.FormatError, match="plain.rec cannot be read: access is denied"
    ) as caught:
        rf.open(f"{server.url}/plain.rec", storage_options={**server.options, "secret": secret})
    assert s3_server.SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("url", ["s3://data/absent.rec", "s3://data/a*.rec", "s3://absent/a.rec"])
def test_a_missing_object_is_named(server, url):
    with pytest.raises(FileNotFoundError, match=url.replace("*", r"\*")):
        rf.open(url, storage_options=server.options)


@pytest.mark.parametrize("kind", ["indexed.rec", "tars/*.tar", "coco/instances.json"])
@pytest.mark.parametrize("command", ["info", "check"])
def test_commands_say_of_a_url_what_they_say_of_a_disk(server, run, command, kind):
    remote, local = (run(command, f"{root}/{kind}") for root in (server.url, server.root))
    assert remote == local


def test_pack_reads_from_a_url(server, run, tmp_path):
    run("pack", f"{server.url}/tars", tmp_path / "remote.rec")
    run("pack", server.root / "tars", tmp_path / "local.rec")
    assert (tmp_path / "remote.rec").read_bytes() == (tmp_path / "local.rec").read_bytes()
    assert sorted(rf.open(tmp_path / "remote.rec").targets) == list(range(24))


def test_index_writes_beside_the_objects(server, run):
    url = server.upload(server.root / "tars", "indexed")
    assert [file["tables"] for file in run("index", url)["files"]] == [8, 8, 8]
    assert (
        server.fs.cat(f"{url}/s-001.tar.seek") == (server.root / "tars/s-001.tar.seek").read_bytes()
    )
    assert server.fs.exists(f"{url}/s-002.tar.toc")
    assert all_about(url, "*", server.options)[0]["tables"] == 0


# This comes last, since for many seconds after a restart the server takes no new objects.
def test_a_restart_in_mid_epoch_leaves_the_batches_unchanged(server, tmp_path, monkeypatch):
    monkeypatch.setattr("recfeed._loader.readahead.MOST_SAMPLES", 16)
    write_rec(tmp_path / "a.rec", [image + bytes(9000) for image in IMAGES] * 10)
    options = {"batch_size": 8, "shuffle": True, "workers": 2}
    expected = list(rf.Loader(rf.open(tmp_path / "a.rec"), STEPS, **options))
    source = rf.open(server.upload(tmp_path, "restart") + "/a.rec", storage_options=server.options)

    def start_after_a_failed_request():
        with socket.create_server(("127.0.0.1", server.port)) as listener:
            listener.settimeout(HANG_S)
            # aiohttp quietly tries once more when a server hangs up, so this answers with an error.
            with listener.accept()[0] as connection:
                connection.recv(65536)
                connection.sendall(b"HTTP/1.1 503 Restarting\r\nContent-Length: 0\r\n\r\n")
        server.start()

    got, starter = [], threading.Thread(target=start_after_a_failed_request)
    with rf.Loader(source, STEPS, **options) as loader:
        for batch in loader:
            got.append(batch)
            if len(got) == 5:
                server.kill()
                starter.start()
        starter.join()
        assert loader.stats()["retries"] > 0
    assert_same_batches(got, expected)
