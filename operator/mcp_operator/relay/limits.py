"""Every bound on what a client or a server can make the relay hold. docs/gateway.md states them."""

MIB = 1024 * 1024

MESSAGE_BYTES = 32 * MIB
HEADER_BYTES = 16 * 1024  # one header of a request. A JWT that lists many groups is past aiohttp's 8 KiB
CALLS_PER_SERVER = 2048  # one caller gets half of them at most
CALLS_PER_BRIDGE = 4 * CALLS_PER_SERVER  # from all gateways
POSTS_PER_SERVER = 2 * CALLS_PER_SERVER  # a server that floods the relay with pings stops getting answers
SESSIONS = 10_000
UPSTREAM_SESSIONS = 10_000  # clients' own sessions with servers
SHARE_TUNNELS = 20_000  # from consumers' gateways, one for each client; one namespace gets half of them at most
CALLS_PER_TUNNEL = CALLS_PER_SERVER  # a consumer's gateway sends no more
TUNNEL_STREAMS = 8
SESSION_TOOLS = 1000  # reported of one server, beyond those that its supervisor's session lists
STREAMS = 10_000
SUBSCRIPTIONS = 1024  # resources, for one client
REFERENCES = 20_000  # tasks and resource links that /mcp remembers for one caller; one in a session counts twice
SERVER_REQUESTS = 10_000
SERVER_REQUESTS_PER_CALL = 64
VERIFIED_TOKENS = 10_000  # JWTs that one profile remembers
ISSUER_DOCUMENT_BYTES = MIB
REJECTIONS_LOGGED_PER_MINUTE = 60  # HTTP requests of one agent, or from one address
REJECTED_SOURCES_LOGGED = 100  # in a minute
TALLIES = 1000  # kinds of call that are counted apart, for one caller or one server
RECENT_CALLS = 50  # of one caller
RECENT_CALLS_REPORTED = 500

INSTRUCTIONS_LENGTH = 32_000  # of one server, on /mcp
LIST_PAGES = 1000
LIST_BYTES = 32 * MIB

STREAM_BACKLOG_BYTES = 4 * MIB  # notifications that one client has not read yet
ARRIVING_BYTES = 32 * MIB  # of unfinished messages from HTTP servers, before they are read one at a time
PIPE_BACKLOG_BYTES = 64 * MIB  # on the way to one process or bridge

# The memory budget: request bodies, and the results and notifications that clients have not read yet.
MEMORY_BYTES = 128 * MIB
MEMORY_OVERDRAWN_BYTES = 192 * MIB
CONSUMER_BYTES = MEMORY_BYTES  # the same, of one namespace's tunnels to a shared server
SMALL_BYTES = 128 * 1024  # a request or a result up to this size is not counted
ROOM_WAIT_SECONDS = 120.0
# Without progress for this long, a client loses its part of the budget to one that waits for it.
STALLED_READER_SECONDS = 2.0
STALLED_UPLOAD_SECONDS = 10.0

IMMEDIATE_REFUSALS_PER_SECOND = 20  # of an agent's calls past its limits; further refusals are sent late
LATE_REFUSAL_SECONDS = 1.0

SILENCE_SECONDS = 60.0  # a client that neither sends nor reads the rest of a message is disconnected
ANSWER_SECONDS = 300.0  # a person may have to fill in a form
IDLE_SESSION_SECONDS = 900.0


def too_large(what: str) -> str:
    return f"{what} is larger than the limit of {MESSAGE_BYTES // MIB} MiB for one message."
