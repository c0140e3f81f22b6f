"""Files kept under `[paths] database_root`, and fetched from a server when they are missing."""

from __future__ import annotations

import os
import sys
import urllib.parse
from pathlib import Path

from watchbill.base.errors import Refusal
from watchbill.base.replacing import replacing
from watchbill.model.step import Step
from watchbill.setup.placing import made_in
from watchbill.workdir.made import is_within

_TIMEOUT = 60


def path_of(step: Step, place: str) -> str:
    root = step.config.get("paths", "database_root", fallback="")
    return os.path.normpath(f"{root or f'{step.base_work_dir}/databases'}/{place}")


def url_of(step: Step, place: str) -> str | None:
    server = step.config.get("download", "server_base_url", fallback="")
    return f"{server.rstrip('/')}/{urllib.parse.quote(place)}" if server else None


def fetch(step: Step, url: str | None, path: str, checksum: str | None) -> None:
    """Leaves a whole file that matches its checksum at `path`, or raises Refusal."""
    options = step.config["download"]
    allowed = url is not None and options.getboolean("download")
    present = os.path.exists(path)
    if present and not checksum and not (allowed and options.getboolean("check_size")):
        return
    import pooch

    verify = options.getboolean("verify")
    try:
        if present and checksum and pooch.hashes.hash_matches(path, checksum):
            return
        if url is None or not allowed:
            why = "[download] download is False" if url else "[download] server_base_url is empty"
            problem = "does not match its checksum" if present else "is missing"
            raise Refusal(
                f"step '{step.path}' needs {path}, which {problem}, and {why}",
                "put the file there, or set that option",
            )
        if checksum or not present or _differs_in_size(url, path, verify):
            print(f"  downloading {_without_secrets(url)}", flush=True)
            made = made_in(step.work_dir)
            with replacing(path) as partial:
                _download(url, partial, checksum, verify)
                made.clear(path, "a download, from which it differs")
            if is_within(path, step.work_dir):
                made.note(path, "a download")
    except Refusal:
        raise
    except (OSError, ValueError) as error:
        shown = _without_secrets(url or "")
        problem = str(error).replace(url or shown, shown)
        raise Refusal(
            f"step '{step.path}' could not fetch {shown}: {problem}",
            f"check the address and any checksum, or put the file at {path} yourself",
        ) from None


def _download(url: str, path: str, checksum: str | None, verify: bool) -> None:
    import pooch

    if url.startswith("http"):
        downloader = pooch.HTTPDownloader(sys.stderr.isatty(), verify=verify, timeout=_TIMEOUT)
    else:
        downloader = pooch.downloaders.choose_downloader(url, sys.stderr.isatty())
    pooch.core.stream_download(url, Path(path), checksum, downloader)
    # It came as a private temporary file, and a database is often a whole group's.
    umask = os.umask(0)
    os.umask(umask)
    os.chmod(path, 0o666 & ~umask)


def _differs_in_size(url: str, path: str, verify: bool) -> bool:
    import requests

    plain = {"Accept-Encoding": "identity"}
    reply = requests.head(url, headers=plain, verify=verify, allow_redirects=True, timeout=_TIMEOUT)
    length = reply.headers.get("content-length") if reply.ok else None
    return length is not None and int(length) != os.path.getsize(path)


def _without_secrets(url: str) -> str:
    parts = urllib.parse.urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
