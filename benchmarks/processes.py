"""Starts the contestants' workers, and keeps all but the one being asked stopped."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


class Worker:
    """A handle on `benchmarks.worker`. If the contestant cannot start, `missing` says why."""

    def __init__(self, name, python, environment, log):
        self.process = self.version = self.missing = None
        try:
            self.process = subprocess.Popen(
                [python, "-m", "benchmarks.worker", name],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                cwd=ROOT,
                env=environment,
                process_group=0,
            )
        except OSError as error:
            self.missing = str(error)
            return
        greeting = self._receive()
        self.version, self.missing = greeting.get("version"), greeting.get("error")

    def _signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def _receive(self):
        line = self.process.stdout.readline()
        # BLAS and OpenMP threads spin after their work is done, and would slow the next contestant.
        self._signal(signal.SIGSTOP)
        return json.loads(line) if line else {"error": "the worker exited"}

    def ask(self, **request):
        self._signal(signal.SIGCONT)
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return self._receive()

    def close(self):
        if self.process:
            self._signal(signal.SIGKILL)
            self.process.wait()


class Workers(dict):
    """The workers by contestant, each started when first needed."""

    def __init__(self, adelie_python, rscript, log):
        self.pythons = {"adelie": adelie_python}
        self.environment = os.environ | {"RSCRIPT": rscript}
        self.log = log

    def __missing__(self, name):
        python = self.pythons.get(name) or sys.executable
        self[name] = Worker(name, python, self.environment, self.log)
        return self[name]

    def close(self):
        for worker in self.values():
            worker.close()
