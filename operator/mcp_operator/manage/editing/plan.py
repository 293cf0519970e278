"""What an edit will write, worked out in full before anything is written."""

from dataclasses import dataclass, field

from mcp_operator.manage.credentials import secret_name
from mcp_operator.manage.editing.writes import Write


@dataclass
class EditPlan:
    writes: list[Write] = field(default_factory=list)
    credentials: dict[str, dict[str, str]] = field(default_factory=dict)  # new values, by their Secret's owner
    to_tidy: list[str] = field(default_factory=list)  # the owners whose Secret may be left with unused values

    def add(self, write: Write, owner: str, credentials: dict[str, str] | None = None) -> None:
        self.writes.append(write)
        if credentials:
            self.credentials[owner] = credentials
        if write.old and secret_name(owner) in str(write.old.get("spec")):
            self.to_tidy.append(owner)
