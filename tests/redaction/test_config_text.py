"""A diff shows remarks and quantities, and still hides a credential that is written like one."""

import pytest

from mcp_operator.redaction.config_text import mask_lines


@pytest.mark.parametrize(
    "line",
    [
        "# NOTE: ask before overwriting",
        "// TODO: remove",
        "# Alice: this one is for the demo",
        "  maxDelayMs: 60000",
        "reconnect: {enabled: true, initialDelayMs: 500, maxDelayMs: 60000} # slow",
        '  "trust": false,',
    ],
)
def test_remarks_and_quantities_stay_readable(line):
    assert mask_lines([line]) == [line]


@pytest.mark.parametrize(
    "text",
    [
        "PIN: 90210",
        "maxSecret: 90210",
        "maxDelayMs: 5 90210",
        "maxDelayMs: 5\n  90210",
        "env: {PORT: 80, PIN: 90210}",
        "K: true,90210",
        "# PIN: 90210",
        "# NOTE: the password is 90210",
        "# NOTE: use PIN=90210",
        "# PASSPHRASE: correct horse 90210",
    ],
)
def test_a_credential_beside_them_is_hidden(text):
    assert "90210" not in "\n".join(mask_lines(text.split("\n")))
