"""The unit and the proxy on the page for operators, as they are written there."""

import json
import re
import shlex
import ssl
import subprocess
from contextlib import closing
from http.client import HTTPSConnection
from itertools import pairwise
from pathlib import PurePosixPath

import pytest

from twisted_mcp._async.exiting import LONGEST_SECONDS

from ..gateway.support import keeper
from ..http.processes import bearer, post
from ..support.certificates import selfSigned
from ..support.programs import BIN, ROOT, freePort, program, running

PAGE = (ROOT / "docs/guides/service.md").read_text()
TOKEN = "9c1f0e7ab2d84c55a6e3f1b07d92c4e8"


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.S | re.M)


UNIT, SEVERAL = (each.replace("/opt/mcp/bin", str(BIN)) for each in blocks("ini"))
COMMAND = re.search(r"^ExecStart=((?:.*\\\n)*.*)\n", UNIT, re.M)


@pytest.mark.parametrize(
    ("name", "unit"), [("mcp.service", UNIT), ("mcp@.service", UNIT.replace(COMMAND[0], SEVERAL))]
)
def test_systemd_has_nothing_to_say_of_the_unit(tmp_path, name, unit):
    (tmp_path / name).write_text(unit)
    command = [program("systemd-analyze"), "verify", tmp_path / name]
    verified = subprocess.run(command, capture_output=True, text=True, timeout=60)
    # It only warns of a key that it does not know, and speaks of the machine's other units too.
    ours = [each for each in verified.stderr.splitlines() if "mcp" in each]
    assert (verified.returncode, ours) == (0, [])


def test_the_unit_lets_an_exit_take_as_long_as_it_may():
    allowed = int(re.search(r"^TimeoutStopSec=(\d+)$", UNIT, re.M)[1])
    assert allowed > LONGEST_SECONDS


def test_the_folders_that_a_hosts_file_names_hold_no_tokens_and_nobodys_data():
    words = shlex.split(COMMAND[1])
    given = {flag: PurePosixPath(value) for flag, value in pairwise(words)}
    working = re.search(r"^WorkingDirectory=(.*)$", UNIT, re.M)[1]
    for folder in working, given["--upstreams"].parent:
        assert not any(given[flag].is_relative_to(folder) for flag in ("--token-file", "--state"))


def test_the_command_of_the_unit_serves_behind_the_proxy(tmp_path):
    port, front = freePort(), freePort()
    places = {"/(?:etc|srv|var/lib)/mcp": tmp_path, "8080": port, "9464": freePort()}
    places |= {"443": f"127.0.0.1:{front}", r"/etc/ssl/mcp/\w+\.pem": tmp_path / "both.pem"}

    def here(text):
        pattern = "|".join(f"({each})" for each in places)
        return re.sub(pattern, lambda found: str([*places.values()][found.lastindex - 1]), text)

    memory = json.loads(blocks("json")[0])["mcpServers"]["memory"]
    memory["command"], *memory["args"] = keeper()
    (tmp_path / "servers.json").write_text(json.dumps({"mcpServers": {"memory": memory}}))
    (tmp_path / "tokens.txt").write_text(f"{TOKEN} ann wiki\n")
    selfSigned(tmp_path / "both.pem")
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {} http { access_log off;"
        + "".join(f"{each}_temp_path {each};" for each in temporary)
        + here(blocks("nginx")[0])
        + "}"
    )
    proxy = [program("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "error.log"]
    trust = ssl.create_default_context(cafile=tmp_path / "both.pem")
    trust.check_hostname = False
    with (
        running(shlex.split(here(COMMAND[1]).replace("\\\n", "")), port),
        running(proxy, front),
        closing(HTTPSConnection("127.0.0.1", front, context=trust, timeout=30)) as connection,
    ):
        headers = bearer(TOKEN) | {"Host": "mcp.example.com"}
        answer = json.load(post(connection, "tools/call", {"name": "memory_env"}, headers))
    environment = json.loads(answer["result"]["content"][0]["text"])
    assert environment["MEMORY_FILE_PATH"].startswith(f"{tmp_path}/state/")
