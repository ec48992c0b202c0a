"""Redis servers that one test may configure, break and restart, and a proxy that loses replies."""

import socket
import socketserver
import subprocess
import threading
from contextlib import suppress

from tauwatch.stream.redis.client import Store

from .pipeline import Pipeline, wait_for


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class PrivateRedis:
    def __init__(self, folder, *options, port_option="--port"):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        folder = folder / str(self.port)
        folder.mkdir()
        basics = ["--bind", "127.0.0.1", "--dir", folder, "--save", "", "--port", 0, port_option, self.port]
        self._command = ["redis-server", *map(str, [*basics, *options])]
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        wait_for(lambda: is_listening(self.port), "Redis")

    def kill(self):
        self._process.kill()
        self._process.wait()


def pipeline_on(url, pipeline):
    """The same pipeline with its state in another Redis."""
    env = pipeline.env | {"TAUWATCH_REDIS": url}
    return pipeline.enter_context(
        Pipeline(env, Store.connect(url, pipeline.name), pipeline.cards, env["TAUWATCH_CLIENT"])
    )


class ReplyLoser(socketserver.ThreadingTCPServer):
    """Passes everything on, but hangs up in place of the reply to each request to which ``loses`` gives a name.

    ``lost`` has the names of those that had succeeded.
    """

    daemon_threads = True

    def __init__(self, port, loses):
        super().__init__(("127.0.0.1", 0), None)
        self._port, self._loses, self.lost = port, loses, []
        self.url = f"redis://127.0.0.1:{self.server_address[1]}/0"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, request, client_address):
        doomed = []

        def pass_replies():
            with suppress(OSError):
                while (reply := redis.recv(1 << 16)) and not doomed:
                    request.sendall(reply)
                self.lost += doomed if reply.startswith((b":1\r\n", b"*")) else []  # a save gives 1, a commit a list
                request.shutdown(socket.SHUT_RDWR)

        with socket.create_connection(("127.0.0.1", self._port)) as redis, suppress(OSError):
            threading.Thread(target=pass_replies, daemon=True).start()
            while data := request.recv(1 << 16):
                if name := self._loses(data):
                    doomed.append(name)
                redis.sendall(data)
