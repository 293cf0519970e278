"""A heal leaves a receipt on the object that it changes, in the same write.

A crash before the status is written then can't make the heal act twice.
"""

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.controller.ownership import annotations_of

KEPT = 20


def has_receipt(found: Body | None, receipt: str) -> bool:
    return receipt in annotations_of(found).get(names.HEAL_RECEIPTS, "").split()


def with_receipt(annotations: dict[str, str], receipt: str) -> dict[str, str]:
    if not receipt:
        return annotations
    receipts = [*annotations.get(names.HEAL_RECEIPTS, "").split(), receipt]
    return annotations | {names.HEAL_RECEIPTS: " ".join(receipts[-KEPT:])}
