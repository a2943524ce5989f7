import signal
import socket
import subprocess
import time

import redis

from .waiting import free_port, program, until


class RedisServer:
    def __init__(self, folder, *options):
        self._program = program("redis-server", "valkey-server", hint="apt install redis-server, or brew install redis")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._options = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(folder), "--save", ""]
        self._options += ["--appendonly", "yes", "--appendfsync", "always", "--repl-diskless-sync-delay", "0", *options]
        self.client = redis.Redis(port=self.port)

    def start(self):
        self.process = subprocess.Popen([self._program, *self._options], stdout=subprocess.DEVNULL)
        while not self._answers():
            assert self.process.poll() is None, "redis-server did not start"
            time.sleep(0.02)
        return self

    def _answers(self):
        try:
            with socket.create_connection(("127.0.0.1", self.port)) as connection:
                connection.sendall(b"PING\r\n")
                return not connection.recv(100).startswith(b"-LOADING")
        except OSError:
            return False

    async def follow(self, port):
        self.client.replicaof("127.0.0.1", port)
        await until(lambda: self.client.info("replication")["master_link_status"] == "up")

    def kill(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()
