"""What the programs that take tokens write to their logs."""

import socket
from urllib.parse import urlsplit

from tests.panel.client import running_panel
from tests.support.relays import TOKEN, gateway_config, relay_process


def send_malformed_tokens(origin):
    for ending in ("\n", "\r", "x" * 20_000):
        with socket.create_connection(("127.0.0.1", urlsplit(origin).port)) as connection:
            request = f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}{ending}\r\n\r\n"
            connection.sendall(request.encode())
            assert b" 400 " in connection.recv(100)


def test_the_gateway_logs_no_token_from_a_malformed_header(tmp_path):
    with relay_process(tmp_path, "gateway", config=gateway_config()) as (gateway, origin):
        send_malformed_tokens(origin)
        assert TOKEN not in gateway.output()
        assert "not valid HTTP" in gateway.output()


def test_nor_does_the_panel(cluster, tmp_path):
    with running_panel(cluster.kubeconfig, tmp_path) as panel:
        send_malformed_tokens(panel.origin)
    log = (tmp_path / "panel.log").read_text()
    assert TOKEN not in log
    assert "not valid HTTP" in log
