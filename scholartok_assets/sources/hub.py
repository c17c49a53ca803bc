"""The Hub's read API, with the time-outs and retries that `huggingface_hub` leaves out of these calls."""

import functools
import logging
import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote

import httpx
from huggingface_hub import constants
from huggingface_hub.utils import build_hf_headers, parse_ratelimit_headers

from scholartok_assets.errors import InputError, ScholartokError, shortage

log = logging.getLogger("scholartok")

ATTEMPTS = 9  # in a row without progress: about a minute of back-off
FIRST_PAUSE = 0.25
LONGEST_PAUSE = 310.0  # the Hub's rate limits have five-minute windows


class TransientError(Exception):
    """An answer that may be better next time."""

    def __init__(self, reason: str, pause: float = 0) -> None:
        super().__init__(reason)
        self.pause = pause


class MissingError(InputError):
    """The revision has no such file or folder."""


class Backoff:
    """Waits between failures, longer each time, and gives up after too many in a row."""

    def __init__(self, subject: str) -> None:
        self.subject, self.failures, self.connected = subject, 0, False

    def progressed(self) -> None:
        self.failures, self.connected = 0, True

    def wait(self, error: Exception) -> None:
        if lack := shortage(error):
            raise lack from None
        self.failures += 1
        # The text of a transport error can quote a header, and with it the token.
        reason = str(error) if isinstance(error, TransientError) else type(error).__name__
        self.connected = self.connected or not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
        if not self.connected and self.failures > ATTEMPTS // 2:
            raise ScholartokError(
                f"Cannot reach the Hub at {_endpoint().netloc.decode()} for {self.subject} ({reason}). "
                "Check the network connection and HF_ENDPOINT."
            ) from None
        if self.failures >= ATTEMPTS:
            raise ScholartokError(
                f"The Hub failed {self.failures} times in a row for {self.subject} ({reason}). Finished work is kept: "
                "run the same command later. HF_TOKEN raises the rate limit."
            ) from None
        pause = min(max(getattr(error, "pause", 0), FIRST_PAUSE * 2 ** (self.failures - 1)), LONGEST_PAUSE)
        if pause >= 4:
            log.warning("%s: %s; trying again in %.0f s", self.subject, reason, pause)
        time.sleep(pause)


def _endpoint() -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(constants.ENDPOINT)
        if url.scheme in ("http", "https") and url.host:
            return url
    raise InputError("HF_ENDPOINT is not a web address. Write it like https://huggingface.co, or unset it.")


_tls = functools.cache(httpx.create_ssl_context)
_tls_lock = threading.Lock()


class _Connections(threading.local):
    """A client for each thread: one shared pool checks every connection at every request."""

    def __init__(self) -> None:
        self._client: httpx.Client | None = None

    def client(self) -> httpx.Client:
        if not self._client:
            with _tls_lock:
                # httpx drops the token when a redirect leaves the origin, so the file store never sees it.
                self._client = httpx.Client(follow_redirects=True, verify=_tls())
            weakref.finalize(threading.current_thread(), self._client.close)
        return self._client


_connections = _Connections()


def _asked_pause(headers: httpx.Headers) -> float:
    limit = parse_ratelimit_headers(headers)
    pause = float(limit.reset_in_seconds) if limit and not limit.remaining else 0.0
    after = headers.get("Retry-After", "")
    with suppress(ValueError):
        return max(pause, int(after) if after.isdigit() else parsedate_to_datetime(after).timestamp() - time.time())
    return pause


def _refusal(response: httpx.Response, subject: str) -> Exception:
    status, code = response.status_code, response.headers.get("X-Error-Code")
    if status in (408, 429) or status >= 500:
        return TransientError(f"HTTP {status}", _asked_pause(response.headers))
    if code == "GatedRepo":
        return InputError(
            f"{subject}: the dataset is gated. Accept its terms on the Hub, then set HF_TOKEN to your token."
        )
    if code == "RevisionNotFound":
        return InputError(
            f"{subject}: no such revision. Set `revision` or `track` to a commit, branch or tag that it has."
        )
    if code == "EntryNotFound":
        return MissingError(f"{subject}: no such file at this revision. Check `files`.")
    if code == "RepoNotFound" or status in (401, 404):
        return InputError(
            f"{subject}: no such dataset, or it is private. Check `repo`, or set HF_TOKEN to a valid token."
        )
    return InputError(f"{subject}: the Hub refused with HTTP {status}. Check that HF_TOKEN may read this dataset.")


def send(url: str, subject: str, headers: dict[str, str] | None = None) -> httpx.Response:
    """One GET whose body is still to be read. Only the Hub's own origin is sent the token."""
    if constants.is_offline_mode():
        raise ScholartokError(
            f"HF_HUB_OFFLINE is set, and {subject} has not been read in this home. Unset it for one run."
        )
    target, hub = httpx.URL(url), _endpoint()
    own = (target.scheme, target.netloc) == (hub.scheme, hub.netloc)
    sent = build_hf_headers(token=None if own else False, library_name="scholartok", headers=headers)
    if not sent.get("authorization", "").isascii():
        raise InputError("HF_TOKEN holds characters that no token has. Copy it again from your Hub settings.")
    timeout = float(os.environ.get("SCHOLARTOK_HUB_TIMEOUT") or 20)
    client = _connections.client()
    response = client.send(client.build_request("GET", url, headers=sent, timeout=timeout), stream=True)
    if not response.is_success:
        response.close()
        raise _refusal(response, subject)
    return response


def _pages(path: str, subject: str) -> Iterator[Any]:
    url: str | None = f"{constants.ENDPOINT}/api/datasets/{path}"
    backoff = Backoff(subject)
    while url:
        try:
            response = send(url, subject)
            response.read()
            page = response.json()
        except (TransientError, httpx.RequestError) as error:
            backoff.wait(error)
        except ValueError:
            raise ScholartokError(f"{subject}: the answer is not the Hub's. Check HF_ENDPOINT and any proxy.") from None
        else:
            backoff.progressed()
            url = response.links.get("next", {}).get("url")
            yield page


def commit_of(repo: str, revision: str) -> str:
    return str(next(_pages(f"{repo}/revision/{quote(revision, safe='')}?expand=sha", f"{repo}@{revision}"))["sha"])


def list_files(repo: str, commit: str, folder: str, *, recursive: bool) -> dict[str, tuple[int, str]]:
    """Each file's size and content hash, by its path in the repository."""
    path = f"{repo}/tree/{commit}/{quote(folder, safe='')}".rstrip("/") + f"?recursive={str(recursive).lower()}"
    try:
        entries = [entry for page in _pages(path, f"{repo}@{commit[:8]}") for entry in page]
    except MissingError:
        return {}
    # A gated dataset masks its hashes with asterisks; the commit then stands for the content.
    return {e["path"]: (e["size"], commit if "*" in e["oid"] else e["oid"]) for e in entries if e["type"] == "file"}


def file_url(repo: str, commit: str, name: str) -> str:
    return f"{constants.ENDPOINT}/datasets/{repo}/resolve/{commit}/{quote(name)}"
