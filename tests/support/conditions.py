"""Reading and awaiting the conditions of both kinds."""

from tests.support.waiting import eventually


def condition(resource, type_):
    """That condition of a fetched resource, or {}."""
    return next((each for each in resource.get("status", {}).get("conditions", []) if each["type"] == type_), {})


def wait_for(kube, name, type_="Ready", status=None, reason=None, kind="McpServer", timeout=90):
    """The resource, once its status is about its current spec and the condition is as given (by default, True)."""
    __tracebackhide__ = True
    wanted = {"status": status, "reason": reason} if status is not None or reason else {"status": True}

    def reached():
        resource = kube.get(kind, name)
        current = resource.get("status", {}).get("observedGeneration") == resource["metadata"]["generation"]
        found = condition(resource, type_)
        matches = all(found.get(key) == str(value) for key, value in wanted.items() if value is not None)
        assert current and matches, f"{kind} {name} should have {type_} {wanted}, but has {resource.get('status')}"
        return resource

    return eventually(reached, timeout)
