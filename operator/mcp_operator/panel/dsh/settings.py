"""A server as the two HTTP interfaces know it: the fields of DSH's `settings.yaml`, a part of an McpServer's spec."""

from typing import Self

from mcp_operator.api.base import Body
from mcp_operator.api.server import McpServerSpec, Transport
from mcp_operator.panel.dsh.masks import shown_args, shown_command, shown_text, shown_url, shown_value
from mcp_operator.panel.exchange import Input

_SPEC = McpServerSpec.model_construct()


class Settings(Input):
    server_name: str = ""
    enabled: bool = True
    transport: Transport | None = None
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str | None] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str | None] = {}
    tool_call_timeout_ms: int = _SPEC.tool_call_timeout_ms
    fail_on_startup_error: bool = _SPEC.fail_on_startup_error
    reconnect_enabled: bool = _SPEC.reconnect_enabled
    reconnect_max_attempts: int = _SPEC.reconnect_max_attempts
    tls_insecure: bool = _SPEC.tls_insecure
    tls_ca_file: str = ""

    @classmethod
    def read(cls, given: object) -> Self:
        """YAML's `env:` with nothing after it arrives as null, which means blank."""
        blanks_dropped = (
            {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given
        )
        return super().read(blanks_dropped)

    @classmethod
    def of(cls, fields: Body) -> Self:
        return cls.model_validate({key: fields[key] for key in DEFAULTS})

    def masked(self) -> Self:
        return self.model_copy(
            update={
                "command": shown_command(self.command),
                "args": tuple(shown_args(self.args)),
                "env": {key: shown_value(value or "") for key, value in self.env.items()},
                "cwd": shown_text(self.cwd),
                "url": shown_url(self.url),
                "headers": {key: shown_value(value or "") for key, value in self.headers.items()},
                "tls_ca_file": shown_text(self.tls_ca_file),
            }
        )

    def in_full(self) -> Body:
        return self.model_dump(mode="json")

    def given(self) -> Body:
        return self.model_dump(mode="json", exclude_unset=True)

    def completed(self) -> Self:
        """With every field that was left out set to its default, for a caller who replaces instead of patching."""
        return self.model_validate(self.in_full())


DEFAULTS = Settings().in_full()
