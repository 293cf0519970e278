"""Every bound on what a client or a server can make the relay hold. docs/gateway.md states them."""

MIB = 1024 * 1024

MESSAGE_BYTES = 32 * MIB
CALLS_PER_SERVER = 1024
POSTS_PER_SERVER = 4 * CALLS_PER_SERVER  # a server that floods the relay with pings stops getting answers
SESSIONS = 10_000
STREAMS = 10_000
SUBSCRIPTIONS = 1024  # resources, for one client
SERVER_REQUESTS = 10_000
SERVER_REQUESTS_PER_CALL = 64

LIST_PAGES = 1000
LIST_BYTES = 32 * MIB

STREAM_BACKLOG_BYTES = 4 * MIB  # notifications that one client has not read yet
UNREAD_REPLY_BYTES = 128 * MIB  # results that all clients together have not read yet
PIPE_BACKLOG_BYTES = 64 * MIB  # on the way to one process or bridge

UNREAD_SECONDS = 60.0
ANSWER_SECONDS = 300.0  # a person may have to fill in a form
IDLE_SESSION_SECONDS = 900.0


def too_large(what: str) -> str:
    return f"{what} is larger than the limit of {MESSAGE_BYTES // MIB} MiB for one message."
