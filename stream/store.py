"""A pipeline's part of Redis."""

import os
import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import redis
from redis import exceptions

from ..domain import ServerUnavailable, TauwatchError
from .names import DEFAULT_NAME, Keys

DEFAULT_URL = "redis://127.0.0.1:6379/0"
FORMAT_VERSION = 1
# Longer than any blocking read of ours.
_SOCKET_SECONDS = 10
_PASSING = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.ClusterError,
    exceptions.RedisClusterException,
)


class RedisFull(ServerUnavailable):
    """Redis has reached `maxmemory`."""


class Memory(NamedTuple):
    used: int
    limit: int
    """0 where there is none."""

    @property
    def is_nearly_full(self) -> bool:
        """Scorers then pause, and leave the rest to the monitor."""
        return self.limit > 0 and self.used >= 0.85 * self.limit


class Store:
    def __init__(self, client: Any, name: str = DEFAULT_NAME, address: str = "memory") -> None:
        self._client = client
        self._address = address
        self._scripts: dict[str, Any] = {}
        self.name = name
        self.keys = Keys(name)

    @classmethod
    def connect(cls, url: str | None = None, name: str | None = None, *, any_format: bool = False) -> "Store":
        """Arguments that are left out come from TAUWATCH_REDIS and TAUWATCH_NAME."""
        url = url or os.environ.get("TAUWATCH_REDIS") or DEFAULT_URL
        options = {"socket_timeout": _SOCKET_SECONDS, "socket_connect_timeout": _SOCKET_SECONDS, "protocol": 2}
        try:
            client = redis.Redis.from_url(url, **options)
            client.connection_pool.connection_class(**client.get_connection_kwargs())
        except TypeError as error:
            raise TauwatchError(f"the Redis URL has an option that redis-py does not know: {error}") from None
        except ValueError:
            # The parser's own message may quote part of a password.
            raise TauwatchError(
                "the Redis URL should read redis://[user:password@]host:port/db or rediss://…"
            ) from None
        where = client.get_connection_kwargs()
        address = where.get("path") or f"{where.get('host', 'localhost')}:{where.get('port', 6379)}"
        store = cls(client, name or os.environ.get("TAUWATCH_NAME") or DEFAULT_NAME, address)
        store.call("ping")
        if store.info("cluster").get("cluster_enabled"):
            store._client = store._guarded(redis.RedisCluster.from_url, url, **options)
        stored = store.call("get", store.keys.format)
        if not any_format and stored not in (None, b"%d" % FORMAT_VERSION):
            raise TauwatchError(
                f"pipeline {store.name!r} is stored in format {stored.decode()}, and this tauwatch reads format "
                f"{FORMAT_VERSION}: upgrade tauwatch"
            )
        return store

    @classmethod
    def embedded(cls, name: str = DEFAULT_NAME) -> "Store":
        """A Redis stand-in inside this process."""
        import fakeredis

        return cls(fakeredis.FakeRedis(server=fakeredis.FakeServer(), protocol=2), name)

    def call(self, command: str, *arguments: Any, **options: Any) -> Any:
        """Call a redis-py method."""
        return self._guarded(getattr(self._client, command), *arguments, **options)

    def run(self, script: str, *arguments: Any) -> Any:
        """Run ``lua/<script>.lua``, which finds every key of the pipeline by name in the table ``key``."""
        if script not in self._scripts:
            self._scripts[script] = self._client.register_script(_source(script))
        return self._guarded(self._scripts[script], self.keys.all(), arguments)

    def info(self, section: str) -> dict[str, Any]:
        """Empty where the server keeps it to itself."""
        on_our_node = isinstance(self._client, redis.RedisCluster)
        target = {"target_nodes": self._client.get_node_from_key(self.keys.format)} if on_our_node else {}
        try:
            return self.call("info", section, **target)
        except ServerUnavailable:
            raise
        except TauwatchError:
            return {}

    def memory(self) -> Memory:
        info = self.info("memory")
        return Memory(info.get("used_memory", 0) - info.get("mem_not_counted_for_evict", 0), info.get("maxmemory", 0))

    def refuse_eviction(self) -> None:
        policy = self.info("memory").get("maxmemory_policy", "")
        if policy.startswith("allkeys"):
            raise TauwatchError(
                f"Redis at {self._address} has maxmemory-policy {policy}, which can drop the whole alert stream: "
                "set it to noeviction"
            )

    def clear(self) -> None:
        self.call("unlink", *self.keys.all())

    def _guarded(self, function: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except (exceptions.RedisError, exceptions.RedisClusterException) as error:
            raise self._ours(error) from None

    def _ours(self, error: Exception) -> TauwatchError:
        refused = isinstance(error, exceptions.AuthenticationError) or "CERTIFICATE" in str(error)
        if isinstance(error, exceptions.OutOfMemoryError):
            return RedisFull(f"Redis at {self._address} is full")
        if not refused and (isinstance(error, _PASSING) or str(error).startswith(("BUSY ", "MISCONF"))):
            return ServerUnavailable(f"Redis at {self._address} does not answer: {error}")
        return TauwatchError(f"Redis at {self._address}: {error}")


def counted(values: Iterable[Any]) -> list[Any]:
    """A list among a script's arguments: its length, then its values."""
    listed = list(values)
    return [len(listed), *listed]


@cache
def _source(script: str) -> str:
    names = ", ".join(f"{name} = KEYS[{place}]" for place, name in enumerate(vars(Keys(DEFAULT_NAME)), 1))
    return f"local key = {{{names}}}\n" + _lua("prelude") + _lua(script)


def _lua(name: str) -> str:
    """A line ``-- include NAME`` stands for that file."""
    text = (files(__package__ or "") / "lua" / f"{name}.lua").read_text()
    return re.sub(r"(?m)^-- include (\w+)$", lambda line: _lua(line[1]), text)
