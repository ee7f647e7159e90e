"""A real outgoing proxy on loopback."""

from contextlib import contextmanager
from types import SimpleNamespace

from .programs import freePort, program, running


@contextmanager
def tinyproxy(tmp_path, *lines):
    """Yields its `port`, its `url`, and `log()`, which has a line for each request.

    `lines` are more of its configuration, such as `BasicAuth ann secret`.
    """
    port = freePort()
    path, log = tmp_path / f"tinyproxy-{port}.conf", tmp_path / f"tinyproxy-{port}.log"
    basics = [f"Port {port}", "Listen 127.0.0.1", "LogLevel Connect", f'LogFile "{log}"']
    path.write_text("\n".join([*basics, *lines, ""]))
    with running([program("tinyproxy"), "-d", "-c", str(path)], port):
        yield SimpleNamespace(port=port, url=f"http://127.0.0.1:{port}", log=log.read_text)
