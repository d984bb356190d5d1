"""Work for several threads at once, which ThreadSanitizer watches in `make test-threads`."""
from tests.system.test_serve import PROFILE, answer, serve, server  # noqa: F401


def test_serve_makes_pages_of_every_kind_at_once(server):  # noqa: F811
    server.get(f"{PROFILE}?seconds=1")
    abandoned = server.ask(f"{PROFILE}?seconds=3600")
    pages = {f"{PROFILE}?since=1m": b"\x1f\x8b", "/report?since=1m": b"<html",
             "/metrics": b"perfd_up 1"}
    asked = [(server.ask(path), mark) for path, mark in 2 * list(pages.items())]
    abandoned.close()
    for connection, mark in asked:
        assert mark in answer(connection)
