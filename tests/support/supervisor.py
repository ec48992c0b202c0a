"""Keeps a pipeline's processes running, and fails the test if one ends without good reason."""

import itertools
import math
import signal
import time
from contextlib import ExitStack, contextmanager

from . import watched_command
from .pipeline import wait_for
from .servers import CLIENTS


class Service:
    def __init__(self, arguments, env, upstream, log):
        self.log, self.started_at, self.thaws_at = log, time.monotonic(), None
        log.write_text(" ".join(map(str, arguments)) + "\n")
        self.process = watched_command.start(arguments, env, upstream, log)
        self.ended_by = None

    @property
    def output(self):
        return self.log.read_text()

    @property
    def has_begun(self):
        return watched_command.BEGUN in self.output

    def end(self, number):
        self.ended_by = number
        self.process.send_signal(number)

    def freeze(self, seconds):
        self.process.send_signal(signal.SIGSTOP)
        self.thaws_at = time.monotonic() + seconds

    def thaw_if_due(self):
        if self.thaws_at and time.monotonic() > self.thaws_at:
            self.process.send_signal(signal.SIGCONT)
            self.thaws_at = None


class Supervisor(ExitStack):
    def __init__(self, commands, env, upstream, folder):
        super().__init__()
        self._commands, self._env, self._upstream, self._folder = commands, env, upstream, folder
        self._clients = {role: itertools.cycle(CLIENTS) for role in commands}
        self._numbers = itertools.count()
        self._outages = []
        self.running = {role: [] for role in commands}
        self.leaving = []
        self.refused_starts = 0

    def start(self, role):
        arguments = [*self._commands[role], "--client", next(self._clients[role])]
        service = Service(arguments, self._env, self._upstream, self._folder / f"{role}-{next(self._numbers)}.log")
        self.callback(service.process.wait)
        self.callback(service.process.kill)
        self.running[role].append(service)

    def retire(self, role, service):
        self.running[role].remove(service)
        self.leaving.append(service)
        service.end(signal.SIGTERM)

    @contextmanager
    def outage(self):
        """Kafka or Redis is wholly away."""
        self._outages.append(ends := [math.inf])
        yield
        ends[0] = time.monotonic()

    def check(self):
        for service in list(self.leaving):
            service.thaw_if_due()
            if (status := service.process.poll()) is not None:
                self.leaving.remove(service)
                too_early = status == -signal.SIGTERM and not service.has_begun
                self._require(service, status == 0 or too_early or self._refused_to_start(service))
        for role, services in self.running.items():
            for service in list(services):
                service.thaw_if_due()
                if (status := service.process.poll()) is None:
                    continue
                services.remove(service)
                if role == "replay" and status == 0 and self._upstream.until() == math.inf:
                    continue
                killed = status == -signal.SIGKILL and service.ended_by == signal.SIGKILL
                self._require(service, killed or self._refused_to_start(service))
                self.start(role)

    def wait_for(self, condition, what, seconds=180):
        return wait_for(lambda: time.sleep(0.1) or self.check() or condition(), what, seconds)

    def _refused_to_start(self, service):
        met_an_outage = any(ends[0] > service.started_at for ends in self._outages)
        refused = met_an_outage and service.process.returncode == 2 and not service.has_begun
        self.refused_starts += refused
        return refused

    @staticmethod
    def _require(service, has_good_reason):
        assert has_good_reason, f"{service.log} ended with {service.process.returncode}:\n{service.output}"
        assert "Traceback" not in service.output, service.output
