"""JSON log lines on stderr, the same for the operator, a gateway and a bridge."""

import logging
from datetime import UTC, datetime

import orjson
from aiohttp.http import HttpProcessingError
from aiohttp.log import server_logger


class JsonFormatter(logging.Formatter):
    """Adds the mapping given as `extra={"fields": ...}` to the line."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return orjson.dumps(line, default=str).decode()


def configure_logging(level: str = "info") -> None:
    """Libraries stay at `warning` whatever the level: their debug lines hold bodies and headers."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("mcp_operator").setLevel(level.upper())
    server_logger.addFilter(_hide_malformed_request)


def _hide_malformed_request(record: logging.LogRecord) -> bool:
    """A filter for aiohttp's log, which quotes a header that it can't parse, such as a token with a line break."""
    if record.exc_info and isinstance(error := record.exc_info[1], HttpProcessingError):
        record.msg = f"{record.msg}: it is not valid HTTP ({type(error).__name__})"
        record.exc_info, record.levelno, record.levelname = None, logging.WARNING, "WARNING"
    return True
