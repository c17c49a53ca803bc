"""Serving reports as pages of their own. MLflow only offers them as downloads, or in a narrow frame."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from scholartok_assets.corpus.folders import folders_in, report_address
from scholartok_assets.corpus.manifest import REPORT
from scholartok_assets.storage.home import Home


@contextmanager
def serving_reports(home: Home, host: str, taken: Collection[int]) -> Iterator[int]:
    """Gives the port: the one that recorded links name, or any other if that is in use."""
    releases = home.root / "releases"

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            reports = {f"/{path.relative_to(releases).as_posix()}": path for path in releases.glob("*/*/report.html")}
            reports |= {report_address(home, folder): folder / REPORT for _, folder in folders_in(home)}
            # A report quotes the user's text, which a web page must not get by pointing its own name at this address.
            is_local = self.headers.get("Host", "").partition(":")[0] in (host, "localhost")
            if not is_local or not (report := reports.get(unquote(urlsplit(self.path).path))) or not report.is_file():
                return self.send_error(HTTPStatus.NOT_FOUND, "This home has no such report")
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(report.read_bytes())

        def log_message(self, format: str, *args: object) -> None:
            pass

    server = None
    with suppress(OSError):
        server = None if home.port("reports") in taken else ThreadingHTTPServer((host, home.port("reports")), Handler)
    with server or ThreadingHTTPServer((host, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
