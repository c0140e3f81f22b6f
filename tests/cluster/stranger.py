"""Calls one of a test run's own ports without its key, as the user `nobody`.

    stranger.py HOST PORT OTHER_KEY

Prints how many bytes each kind of call got back, not counting TLS's own refusal.
"""

import contextlib
import json
import os
import random
import socket
import ssl
import sys

NOBODY = 65534
TLS_ALERT = b"\x15\x03"


def tls(key=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    if key:
        context.load_cert_chain(key)
    return context.wrap_socket


def call(address, wrap, message):
    connection = socket.create_connection(address, timeout=30)
    # A port that let us in would answer, or would wait for more; the timeout then fails the test.
    with contextlib.suppress(ssl.SSLError, ConnectionError), wrap(connection) as stream:
        stream.sendall(message)
        answer = stream.recv(65536)
        return 0 if answer.startswith(TLS_ALERT) else len(answer)
    return 0


host, port, other_key = sys.argv[1:]
calls = {
    "rubbish": (lambda plain: plain, random.Random(0).randbytes(100_000)),
    "http": (lambda plain: plain, b"GET / HTTP/1.0\r\n\r\n"),
    "no key": (tls(), b"\0"),
    "another key": (tls(other_key), b"\0"),
}
host.encode("idna")  # loads the codec while its file can still be read
os.setgid(NOBODY)
os.setuid(NOBODY)
print(json.dumps({name: call((host, int(port)), *how) for name, how in calls.items()}))
