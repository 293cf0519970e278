"""The ConfigMap `<profile>-mcp`. It is written with PUT on the version that was checked for drift.

Server-side apply couldn't guard an edit: it recreates and overwrites despite a stale version.
"""

from collections.abc import Mapping, Sequence

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.profile import McpProfile
from mcp_operator.controller.files.target import leftovers
from mcp_operator.controller.heal.receipts import with_receipt
from mcp_operator.controller.ownership import annotations_of, owned_by, released
from mcp_operator.kube.data import config_map_data
from mcp_operator.kube.kinds import CONFIG_MAPS
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.render.files import RenderedFile


class ConfigMapTarget:
    """A `FileTarget` on the profile's ConfigMap, as it was read once."""

    def __init__(self, profile: McpProfile, found: Body | None, objects: NamespacedObjects) -> None:
        self.name = names.files_config_map(profile.name)
        self.found = found
        self.contents = config_map_data(found)
        self.annotations = annotations_of(found)
        self._profile = profile
        self._objects = objects

    @property
    def forgotten(self) -> bool:
        return names.FORGOTTEN in self.annotations

    def stamps(self, name: str) -> Sequence[str]:
        stamp = self.annotations.get(names.stamp_annotation(name))
        return [stamp] if stamp else []

    def label(self, name: str) -> str:
        return name

    async def write(self, files: Mapping[str, RenderedFile], receipt: str = "") -> bool:
        """Keys that aren't ours stay. Says whether any file changed."""
        found, dropped = self.found or {}, leftovers(self, files)
        ours = {*files, *dropped}
        data = {name: text for name, text in found.get("data", {}).items() if name not in ours}
        binary_data = {name: text for name, text in found.get("binaryData", {}).items() if name not in ours}
        outdated = {names.FORGOTTEN, *map(names.stamp_annotation, ours)}
        annotations = {key: value for key, value in self.annotations.items() if key not in outdated}
        annotations |= {names.stamp_annotation(name): file.stamp for name, file in files.items() if file.stamp}

        metadata = owned_by(self._profile, self.name, "files", self.found)
        if data or binary_data:
            metadata |= released(self.found)
        wanted = {
            "metadata": metadata | {"annotations": with_receipt(annotations, receipt)},
            "data": data | {name: file.text for name, file in files.items()},
            "binaryData": binary_data,
        }
        await self._objects.save(CONFIG_MAPS, self.found, wanted)
        return wanted["data"] != found.get("data")

    async def release(self) -> None:
        """Without an owner, garbage collection can't take someone's edit along with the profile."""
        await self._objects.save(CONFIG_MAPS, self.found, {"metadata": released(self.found)})

    async def forget(self, receipt: str) -> None:
        annotations = with_receipt(self.annotations | {names.FORGOTTEN: "true"}, receipt)
        metadata = released(self.found) | {"name": self.name, "annotations": annotations}
        await self._objects.save(CONFIG_MAPS, self.found, {"metadata": metadata})
