"""Three replicas and their PostgreSQL, and the faults that they suffer."""

import asyncio
import json
import os
import random
import signal
import subprocess
import sys
from collections import Counter

from tests.support.waiting import free_port

from ..subjects import ROOT

LEASE, FAULTS_TO_A_RESTART = 3, 40
chance = random.Random(1)


class Replica:
    def __init__(self, folder, config):
        self.port, self.folder, self.path = (port := free_port()), folder, folder / f"{port}.yaml"
        self.path.write_text(json.dumps({**config, "server": {"port": port}}))
        self.start()

    def command(self, *arguments):
        return [sys.executable, "-m", "gateway", *arguments, "-c", self.path]

    def start(self):
        with (self.folder / "log").open("a") as log:
            env = os.environ | {"PYTHONPATH": str(ROOT)}
            self.process = subprocess.Popen(self.command("serve"), cwd=self.folder, env=env, stdout=log, stderr=log)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Cluster:
    def __init__(self, folder, database):
        self.folder, self.database, self.replicas, self.counts = folder, database, [], Counter()

    def start(self, config):
        config = {"store": self.database.url, "postgres": {"lease": LEASE}, **config}
        self.replicas = [Replica(self.folder, config) for _ in range(3)]

    def stop(self):
        for replica in self.replicas:
            replica.kill()

    def any_port(self):
        return chance.choice(self.replicas).port

    async def ask(self, *arguments):
        """What a command prints for an operator."""
        printed = await asyncio.to_thread(subprocess.check_output, self.replicas[0].command(*arguments, "--json"))
        return [json.loads(line) for line in printed.splitlines()]

    def list(self, kind, *filters):
        return self.ask(kind, "list", "--limit", "0", *filters)

    async def suffer(self, fault):
        """`fault` counts from 1."""
        self.revive()
        replica = chance.choice(self.replicas)
        if fault % FAULTS_TO_A_RESTART == 0:
            self.counts["kills of PostgreSQL"] += 1
            await asyncio.to_thread(lambda: (self.database.kill(), self.database.start()))
        elif fault % 2:
            self.counts["kills of a replica"] += 1
            replica.kill()
            replica.start()
        else:
            self.counts["pauses of a replica"] += 1
            replica.process.send_signal(signal.SIGSTOP)
            await asyncio.sleep(chance.uniform(0.1, 2 * LEASE))
            replica.process.send_signal(signal.SIGCONT)

    def revive(self):
        for replica in self.replicas:
            if replica.process.poll() is not None:
                assert replica.process.returncode == 3, (self.folder / "log").read_text()[-2000:]  # the store was away
                replica.start()

    def faults_in_the_log(self):
        lines = (self.folder / "log").read_text().splitlines()
        return [line for line in lines if "loop_failed" in line or "work_failed" in line]
