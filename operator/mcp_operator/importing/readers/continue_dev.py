"""Continue's `config.yaml` and blocks, in which `mcpServers` is a list, and its older `config.json`."""

from typing import Any

from mcp_operator.importing import dialects
from mcp_operator.importing.draft import Draft, Entry, Found, joined, list_at, lookup, map_at, plain, shown
from mcp_operator.importing.readers.entries import read_entry


def read(data: Any, file_name: str) -> Found | None:
    """None when the data isn't Continue's."""
    older = list_at(data, "experimental", "modelContextProtocolServers")
    if not (older or isinstance(lookup(data, "mcpServers"), list)):
        return None
    found = Found()
    for number, settings in enumerate(
        [*list_at(data, "mcpServers"), *(lookup(each, "transport") for each in older)], 1
    ):
        if block := plain(lookup(settings, "uses")):
            found.warnings.append(f"{shown(block)} is left out: it is a block in another file. Import that file.")
        else:
            found.drafts.append(_draft(plain(lookup(settings, "name")) or f"server-{number}", settings, data))
    return found


def _draft(name: str, settings: object, data: object) -> Draft:
    entry = Entry(name, settings, dialects.continue_dev)
    for label in ("serverName", "faviconUrl"):
        entry.take(label)
    entry.set(startupTimeoutMs=entry.number("connectionTimeout"))
    if entry.peek("url"):
        _read_request_options(entry, lookup(data, "requestOptions"))
    return read_entry(entry, "milliseconds")


def _read_request_options(entry: Entry, shared: object) -> None:
    """The file's `requestOptions` apply to each remote server, under its own."""
    draft, own = entry.draft, entry.mapping("requestOptions")
    headers = {**map_at(shared, "headers"), **map_at(own, "headers")}
    options = entry.nested({**map_at(shared), **own, "headers": headers})
    draft.headers = options.templates("headers")
    if key := entry.take("apiKey"):
        draft.headers["Authorization"] = joined(["Bearer ", *entry.template("apiKey", key)])
    if options.switch("verifySsl") is False:
        entry.set(tlsInsecure=True)
    draft.ca_file = options.text("caBundlePath")
    options.finish()
