"""A Hub file that fetches only what is read from it, and goes on from where a connection broke."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import httpx

from scholartok_assets.errors import InputError, ScholartokError
from scholartok_assets.sources.hub import Backoff, TransientError, send

# A stream is fetched in windows that grow with what has been read, so at most a quarter of them is left unused.
FIRST_WINDOW = 64 << 10
LARGEST_WINDOW = 256 << 20
LONGEST_SKIP = 64 << 20


class RemoteFile(io.RawIOBase):
    def __init__(self, url: str, size: int, label: str) -> None:
        self.url, self.size, self.label = url, size, label
        self.streaming = True
        self._direct: str | None = None
        self._reuse_link = True
        self._position = self._window_end = 0
        self._response: httpx.Response | None = None
        self._blocks: Iterator[bytes] = iter(())
        self._block = memoryview(b"")
        self._backoff = Backoff(label)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position != self._position:
            self._hang_up()
            self._position, self.streaming = position, position == 0
        return position

    def close(self) -> None:
        self._hang_up()
        super().close()

    def readinto(self, buffer: Any) -> int:
        if self._position >= self.size or not len(buffer):
            return 0
        while not self._block:
            try:
                if block := next(self._blocks, b""):
                    self._block = memoryview(block)
                    self._backoff.progressed()
                else:
                    self._request(len(buffer))
            except (TransientError, httpx.RequestError) as error:
                self._hang_up()
                self._backoff.wait(error)
        count = min(len(buffer), len(self._block))
        memoryview(buffer).cast("B")[:count] = self._block[:count]
        self._block, self._position = self._block[count:], self._position + count
        if not self._block and self._position == self._window_end:
            with suppress(TransientError, httpx.RequestError):  # reading to the end frees the connection for reuse
                self._block = memoryview(next(self._blocks, b""))
        return count

    def _hang_up(self) -> None:
        if self._response:
            self._response.close()
        self._response, self._blocks, self._block = None, iter(()), memoryview(b"")

    def _request(self, wanted: int) -> None:
        start = self._position
        window = min(max(FIRST_WINDOW, start // 3), LARGEST_WINDOW) if self.streaming else wanted
        self._window_end = min(start + window, self.size)
        headers = {"Range": f"bytes={start}-{self._window_end - 1}", "Accept-Encoding": "identity"}
        try:
            response = send(self._direct or self.url, self.label, headers)
        except InputError:
            if not self._direct:
                raise
            # It has expired, or is signed for one range only. From here on, the Hub is asked each time.
            self._direct, self._reuse_link = None, False
            raise TransientError("the download link was refused") from None
        # Later windows go straight to the file store, which does not count against the Hub's rate limit.
        if response.history and self._reuse_link:
            self._direct = str(response.url)
        self._response = response
        sent = re.match(r"bytes (\d+)-\d*/?(\d*)", response.headers.get("Content-Range", ""))
        whole = sent[2] if sent else response.headers.get("Content-Length")
        if whole and int(whole) != self.size:
            raise InputError(
                f"{self.label} has changed: it was listed with {self.size:,} bytes, and is served with {int(whole):,}. "
                "Check HF_ENDPOINT and any proxy, then run the same command again."
            )
        skip = start - (int(sent[1]) if sent and response.status_code == 206 else 0)
        if skip < 0 or (skip > LONGEST_SKIP and not self.streaming):
            raise ScholartokError(
                f"{self.label}: the server ignores Range requests, so this file could only be downloaded whole. "
                "Use another HF_ENDPOINT, or download the file and name it with `path`."
            )
        self._blocks = _after(response.iter_bytes(), skip)


def _after(blocks: Iterator[bytes], skip: int) -> Iterator[bytes]:
    """The body without the bytes that a server which ignores Range sends again."""
    for block in blocks:
        if skip < len(block):
            yield block[max(skip, 0) :]
        skip -= len(block)
    if skip >= 0:
        raise TransientError("the body ended early")
