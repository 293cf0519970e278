"""The init container that reads an image's entrypoint, which Kubernetes has no way to ask the node for."""

from mcp_operator.api.base import Body
from mcp_operator.workloads.pod import CONFIG_MOUNT, literal

ENTRYPOINT_CONTAINER = "mcp-entrypoint"
_PULL_SECRETS_MOUNT = "/var/run/mcp-operator/pull-secrets"
# By its path and isolated, because the container has the server's PATH and PYTHONPATH.
_PROGRAM = ["/opt/mcp-operator/bin/python", "-I", "-m", "mcp_operator.registry"]


def entrypoint_reader(pod: Body, main: Body, init_container: Body, output: str) -> Body:
    """A template that adds the container to `pod`, with the settings of `init_container`.

    It gets the `main` container's variables and mounts, for a proxy or a private CA. Only it gets the pull Secrets.
    """
    names = [each["name"] for each in pod["spec"].get("imagePullSecrets", [])]
    secrets = {f"mcp-pull-secret-{index}": name for index, name in enumerate(names) if name}
    mounts = [
        *(mount for mount in main["volumeMounts"] if mount["mountPath"] != CONFIG_MOUNT),
        *init_container["volumeMounts"],
        *({"name": volume, "mountPath": f"{_PULL_SECRETS_MOUNT}/{name}"} for volume, name in secrets.items()),
    ]
    container: Body = {
        **init_container,
        **{field: value for field, value in main.items() if field in ("env", "envFrom")},
        "name": ENTRYPOINT_CONTAINER,
        "command": _PROGRAM,
        "args": [f"--pull-secrets={_PULL_SECRETS_MOUNT}", f"--output={output}", "--", literal(main["image"])],
        "volumeMounts": list({mount["mountPath"]: mount for mount in mounts}.values()),
    }
    # Optional, because the kubelet too goes on without a pull Secret that is missing.
    volumes = [{"name": volume, "secret": {"secretName": name, "optional": True}} for volume, name in secrets.items()]
    return {"spec": {"initContainers": [container], "volumes": volumes}}
