"""Stands in for sshd and ssh between the hosts of one job.

serve [MASTER]       run commands for other hosts; with MASTER, only until that host ends
await HOST...        return once each is serving
ssh HOST COMMAND...  run a command there
"""

import hmac
import json
import os
import selectors
import socket
import subprocess
import sys
import threading
import time

PORT = 7722
OPTIONS_WITH_VALUES = set("BbcDEeFIiJLlmOopQRSWw")
UNREACHABLE = 255
# Set when the hosts are on their nodes' own network, where others can reach this port.
TOKEN = os.environ.get("TRAINSHED_PEER_TOKEN", "").encode() + b"\n"


def serve(master: str = "") -> None:
    """Runs the commands that other hosts send. With `master`, it exits when that host ends."""
    if master:
        # Connect before listening. The master starts only once every host listens, so it can't end
        # before this host has connected to it.
        master_connection = _connect_with_retries(master)
        threading.Thread(target=_exit_when_closed, args=(master_connection,), daemon=True).start()
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(("", PORT))
    listener.listen(512)
    while True:
        threading.Thread(target=_execute, args=(listener.accept()[0],), daemon=True).start()


def await_hosts(*hosts: str) -> None:
    """Waits until every host's agent is listening."""
    for host in hosts:
        _connect_with_retries(host).close()


def ssh(*words: str) -> None:
    """Runs a command on another host, relays its output and exits with its status.

    It takes ssh's arguments, and ignores the options.
    """
    while words and words[0].startswith("-"):
        words = words[2 if words[0][1:] in OPTIONS_WITH_VALUES else 1 :]
    try:
        with socket.create_connection((words[0].rpartition("@")[2], PORT)) as connection:
            connection.sendall(TOKEN + json.dumps(" ".join(words[1:])).encode() + b"\n")
            for line in connection.makefile("rb"):
                fd, content = json.loads(line)
                if fd is None:
                    sys.exit(content)
                os.write(fd, content.encode("latin-1"))
    except (OSError, IndexError) as error:
        print(f"ssh: only this job's hosts can be reached: {error}", file=sys.stderr)
    sys.exit(UNREACHABLE)


def _execute(connection: socket.socket) -> None:
    """Runs one connection's command if its token is right, and sends back the output and status."""

    def send(fd: "int | None", content: object) -> None:
        connection.sendall(json.dumps([fd, content]).encode() + b"\n")

    with connection, connection.makefile("rb") as requests, selectors.DefaultSelector() as pipes:
        if not hmac.compare_digest(requests.readline(len(TOKEN)), TOKEN):
            return
        process = subprocess.Popen(
            json.loads(requests.readline()),
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        for fd, pipe in enumerate(filter(None, (process.stdout, process.stderr)), start=1):
            pipes.register(pipe, selectors.EVENT_READ, fd)
        try:
            while pipes.get_map():
                for key, _ in pipes.select():
                    data = os.read(key.fd, 65536)
                    if data:
                        send(key.data, data.decode("latin-1"))
                    else:
                        pipes.unregister(key.fileobj)
            send(None, process.wait())
        except ConnectionError:
            process.terminate()


def _connect_with_retries(host: str) -> socket.socket:
    while True:
        try:
            return socket.create_connection((host, PORT))
        except ConnectionRefusedError:
            time.sleep(0.02)


def _exit_when_closed(connection: socket.socket) -> None:
    try:
        connection.recv(1)
    finally:
        os._exit(0)


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(*sys.argv[2:])
    elif sys.argv[1] == "await":
        await_hosts(*sys.argv[2:])
    else:
        ssh(*sys.argv[2:])
