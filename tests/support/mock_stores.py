"""Small imitations of S3, the Hugging Face Hub and index pages, for `WebServer`."""

import hashlib
import html
import json
import os
import re
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from support.web_server import Handler


class S3Handler(Handler):
    """Each folder at the top is a bucket. A page of a listing has three entries."""

    def answer(self):
        url = urlsplit(self.path)
        asked = dict(parse_qsl(url.query))
        if "list-type" not in asked:
            path = Path(self.translate_path(self.path))
            return self.send_range(path.read_bytes()) if path.is_file() else self.reply(404)
        bucket, prefix, entries = Path(self.directory, url.path[1:]), asked.get("prefix", ""), {}
        for file in sorted(filter(Path.is_file, bucket.rglob("*"))):
            if (key := file.relative_to(bucket).as_posix()).startswith(prefix):
                name, slash, _ = key[len(prefix) :].partition("/")
                if slash and "delimiter" in asked:
                    entry = f"<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>"
                else:
                    data = file.read_bytes()
                    facts = (
                        f'<Size>{len(data)}</Size><ETag>"{hashlib.sha1(data).hexdigest()}"</ETag>'
                    )
                    entry = f"<Contents><Key>{key}</Key>{facts}</Contents>"
                entries[entry] = None
        start = int(asked.get("continuation-token", 0))
        page = "".join(list(entries)[start : start + 3])
        if start + 3 < len(entries):
            page += f"<IsTruncated>true</IsTruncated><NextContinuationToken>{start + 3}"
            page += "</NextContinuationToken>"
        return self.reply(200, f"<ListBucketResult>{page}</ListBucketResult>".encode())

    def do_HEAD(self):  # noqa: N802
        self.do_GET()


class HubHandler(Handler):
    """The data set me/set. Its files redirect to `server.content`, which serves them by hash."""

    def answer(self):
        path = unquote(urlsplit(self.path).path)
        if path == "/api/datasets/me/set":
            return self.reply(200, json.dumps({"id": "me/set"}).encode())
        found = re.fullmatch(r"(?:/api)?/datasets/me/set/(tree|resolve)/main/?(.*)", path)
        if not found:
            return self.reply(401, headers={"X-Error-Code": "RepoNotFound"})
        target = Path(self.directory, found[2])
        if not (target.is_dir() if found[1] == "tree" else target.is_file()):
            return self.reply(404, headers={"X-Error-Code": "EntryNotFound"})
        if found[1] == "tree":
            return self.reply(200, json.dumps(list(map(self._entry, target.iterdir()))).encode())
        name = hashlib.sha256(data := target.read_bytes()).hexdigest()
        if not (blob := self.server.content.folder / name).exists():
            blob.write_bytes(data)
        address = f"{self.server.content.url}/{name}?Signature={self.server.signature}"
        return self.reply(302, headers={"Location": address, "X-Linked-ETag": f'"{name}"'})

    def _entry(self, path):
        return {
            "type": "directory" if path.is_dir() else "file",
            "path": path.relative_to(self.directory).as_posix(),
            "size": path.stat().st_size,
            "oid": hashlib.sha1(os.fsencode(path)).hexdigest(),
        }


class ApacheHandler(Handler):
    """It serves ranges of its pages too. A link keeps ' and has &amp; for &."""

    def answer(self):
        folder, path = Path(self.translate_path(self.path)), urlsplit(self.path).path
        if not (folder.is_dir() and path.endswith("/")):
            return super().answer()
        names = [quote(entry.name, "'&:+;=") + "/" * entry.is_dir() for entry in folder.iterdir()]
        links = ["./" * (":" in name) + html.escape(name, quote=False) for name in names]
        links += ["?C=N;O=D", path[: path.rfind("/", 0, -1) + 1], "http://example.invalid/about"]
        rows = (
            f'<a href="{link}"><img src="/a.gif"></a><a href="{link}">cut..&gt;</a>'
            for link in links
        )
        return self.send_range("\n".join(rows).encode(), "text/html;charset=ISO-8859-1")


class NginxHandler(Handler):
    """Before version 1.21 it did not quote the address in the redirect to a folder."""

    def answer(self):
        folder, path = Path(self.translate_path(self.path)), urlsplit(self.path).path
        if not folder.is_dir():
            return super().answer()
        if not path.endswith("/"):
            return self.reply(301, headers={"Location": unquote(path, "latin-1") + "/"})
        links = ["../", *(quote(entry.name) + "/" * entry.is_dir() for entry in folder.iterdir())]
        page = "".join(f'<a href="{link}">{link}</a>  01-Jan-2024 00:00  -\r\n' for link in links)
        return self.reply(200, page.encode(), {"Content-Type": "text/html"})
