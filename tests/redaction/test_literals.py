"""`add`, `import` and the operator agree on what a literal credential is."""

import json
import sys

import pytest

from mcp_operator.api.credentials import literal_credentials
from mcp_operator.api.server import McpServerSpec
from mcp_operator.importing.credentials import move_credentials
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    "fields",
    [
        {"env": {"DB": "Server=db;Password=hunter2"}},
        {"env": {"DB": "Server=db;Password=hunter2;User=${env:USER}"}},
        {"env": {"DB": "host=db password=hunter2"}},
        {"env": {"CONFIG": json.dumps({"apiKey": "hunter2"})}},
        {"args": ["--config", json.dumps(json.dumps({"apiKey": "hunter2"}))]},
        {"args": ["-c", "server --token hunter2"]},
    ],
)
def test_what_add_moves_to_a_secret_is_what_the_operator_warns_of(fields):
    spec = McpServerSpec.model_validate({"command": "server", **fields})
    moved, _ = move_credentials(spec, "secret")

    (found,) = literal_credentials(spec).values()
    assert "hunter2" in found
    assert "hunter2" not in moved.model_dump_json()
    assert not literal_credentials(moved)


def test_a_password_in_a_connection_string_draws_a_warning_and_is_redacted(kube, operator):
    script = 'echo "no login with ${DB##*=} in $DB" >&2; exit 1'
    kube.server("db", command="sh", args=["-c", script], env={"DB": "Server=db;Password=hunter2-of-db"})

    eventually(lambda: "no login with" in kube.get("McpServer", "db")["status"]["failure"])
    (event,) = eventually(lambda: kube.events("db", "LiteralCredential"))
    status = kube.get("McpServer", "db")["status"]
    assert event["message"].startswith("spec.env.DB: ")
    assert "no login with [redacted] in [redacted]" in status["failure"]
    assert "hunter2" not in json.dumps([status, kube.list("Event")]) + operator.log()


def test_a_credential_that_a_server_wraps_reaches_neither_its_status_nor_the_log(kube, operator):
    script = "import os, rich.console as c; c.Console(stderr=True, width=40).log('refused', os.environ['TOKEN']); 1 / 0"
    kube.server("wraps", command=sys.executable, args=["-c", script], env={"TOKEN": "ZQXJ" * 30})

    eventually(lambda: "ZeroDivisionError" in kube.get("McpServer", "wraps")["status"]["failure"])
    eventually(lambda: "[redacted]" in operator.log())
    status = kube.get("McpServer", "wraps")["status"]
    assert "[redacted]" in status["failure"]
    assert "ZQXJ" not in json.dumps(status) + operator.log()
