"""Structured logs on standard error: JSON lines, or the same fields as text on a terminal."""

import logging
import sys
import traceback
from datetime import UTC, datetime
from typing import Any

import orjson

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def configure(level: str, handler: logging.Handler | None = None) -> None:
    handler = handler or logging.StreamHandler()
    handler.setFormatter(_TextFormatter() if sys.stderr.isatty() else _JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("fitline").setLevel(level.upper())
    # It warns of each malformed upload, which the request's own line reports already.
    logging.getLogger("python_multipart").setLevel(logging.ERROR)
    logging.captureWarnings(True)


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    """The record's own fields, and those given as `extra`."""
    fields = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "message": record.getMessage(),
        **{name: value for name, value in vars(record).items() if name not in _STANDARD},
    }
    if record.exc_info and record.exc_info[1]:
        fields["trace"] = _trace(record.exc_info[1])
    return fields


def _trace(error: BaseException) -> str:
    """With its lines cut short, since a library's message may quote a whole table."""
    lines = "".join(traceback.format_exception(error)).splitlines()
    return "\n".join(line[:200] for line in lines[-200:])


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return orjson.dumps(_fields(record), default=str).decode()


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(record)
        head = f"{self.formatTime(record, '%H:%M:%S')} {fields.pop('level'):7} {fields.pop('message')}"
        trace = f"\n{fields.pop('trace')}" if "trace" in fields else ""
        return head + "".join(f" {name}={value!r}" for name, value in fields.items() if name != "time") + trace
