"""Kafka and Redis: wire formats, clients, stored state, and the alert queue."""

from ..domain import Alert, TauwatchError
from .alert_queue import AlertQueue

__all__ = ["Alert", "AlertQueue", "TauwatchError"]
