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

    def dump(self, prefix):
        """The store with this prefix, as it is at one moment."""
        script = """local found = {}
            for _, key in ipairs(redis.call('KEYS', ARGV[1])) do found[#found + 1] = {key, redis.call('DUMP', key)} end
            return found"""
        return {key.partition(b"}")[2]: value for key, value in self.client.eval(script, 0, f"{{{prefix}}}:*")}

    def replace(self, prefix, dump):
        """Put a dump in the place of the store with this prefix, all at once."""
        with self.client.pipeline() as steps:
            steps.eval(
                "for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end", 0, f"{{{prefix}}}:*"
            )
            for key, value in dump.items():
                steps.restore(f"{{{prefix}}}".encode() + key, 0, value)
            steps.execute()

    def kill(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()
