"""The metadata that ties a generated object to its resource. Others' labels and owners are left in place."""

from mcp_operator.api import names
from mcp_operator.api.base import Body, Resource


def annotations_of(body: Body | None) -> dict[str, str]:
    return dict(body["metadata"].get("annotations", {})) if body else {}


def owned_by(owner: Resource, name: str, component: str, found: Body | None) -> Body:
    labels = (found["metadata"].get("labels", {}) if found else {}) | names.own_labels(component, owner.name)
    others = released(found)["ownerReferences"]
    return {"name": name, "labels": labels, "ownerReferences": others or [owner.owner_reference()]}


def released(found: Body | None) -> Body:
    owners = found["metadata"].get("ownerReferences", []) if found else []
    return {"ownerReferences": [owner for owner in owners if owner["apiVersion"] != names.API_VERSION]}
