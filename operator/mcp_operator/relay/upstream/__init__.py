"""The side that faces servers: handshakes, tool lists, supervision."""
