"""Stands in for `client.py` under the suite, while the test runs that in its own process.

    python relay.py PORT URL

It sends the test its URL and the suite's variables, and exits with the status that comes back.
"""

import json
import os
import socket
import sys

if __name__ == "__main__":
    variables = {key: os.environ[key] for key in os.environ if key.startswith("MCP_CONFORMANCE_")}
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as test:
        test.sendall(json.dumps([sys.argv[-1], variables]).encode() + b"\n")
        sys.exit(int(test.recv(1)))
