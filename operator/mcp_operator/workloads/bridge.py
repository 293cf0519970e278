"""The pod of a stdio server. Its command, args and env reach the bridge in a Secret, and not in the pod spec."""

from mcp_operator.api.base import Body
from mcp_operator.api.server import McpServer
from mcp_operator.workloads.entrypoint import entrypoint_reader
from mcp_operator.workloads.merge import merge
from mcp_operator.workloads.pod import (
    HOME,
    UNPRIVILEGED,
    own_image,
    pod_template,
    relay,
    relay_defaults,
    with_container,
)
from mcp_operator.workloads.settings import PodSettings
from mcp_operator.workloads.workload import SLOTS, Workload

# Where the operator's image keeps the bridge that runs in any image, and the one place that it runs from.
PORTABLE_SOURCE = "/opt/mcp-operator/portable-bridge"
PORTABLE_MOUNT = "/.mcp-bridge"
ENTRYPOINT_FILE = f"{PORTABLE_MOUNT}/entrypoint.json.gz"
PORTABLE_PROGRAM = [f"{PORTABLE_MOUNT}/python", "-X", "utf8", "-c", "from mcp_operator.cli.main import main; main()"]


def bridge_pod(server: McpServer, settings: PodSettings, slot: str = SLOTS[0]) -> Body:
    build = _in_their_image if server.spec.image else _in_our_image
    return build(server, Workload.of_server(server, slot), settings)


def _in_our_image(server: McpServer, workload: Workload, settings: PodSettings) -> Body:
    container = {"workingDir": HOME, "securityContext": {"readOnlyRootFilesystem": True}}
    defaults = merge(relay_defaults(workload), with_container(workload, container))
    fixed = merge(relay(workload, ["mcp-operator"], "bridge"), with_container(workload, own_image(settings)))
    return pod_template(workload, settings, server.spec.pod_template, defaults=defaults, fixed=fixed)


def _in_their_image(server: McpServer, workload: Workload, settings: PodSettings) -> Body:
    mount = {"name": "mcp-bridge", "mountPath": PORTABLE_MOUNT}
    container = {"image": server.spec.image, "volumeMounts": [mount | {"readOnly": True}]}
    theirs = with_container(workload, container, volumes=[{"name": "mcp-bridge", "emptyDir": {}}])
    flags = [] if server.spec.command else [f"--entrypoint={ENTRYPOINT_FILE}"]
    fixed = merge(relay(workload, PORTABLE_PROGRAM, "bridge", *flags), theirs)
    pod = pod_template(workload, settings, server.spec.pod_template, defaults=relay_defaults(workload), fixed=fixed)

    main = next(each for each in pod["spec"]["containers"] if each["name"] == workload.component)
    copier = {
        "name": "mcp-bridge",
        **own_image(settings),
        # With the files' times, or Python would distrust its bytecode.
        "command": ["sh", "-c", f"cp -dR --preserve=timestamps {PORTABLE_SOURCE}/* {PORTABLE_MOUNT}"],
        # The same as the server's, so that it satisfies the same quota and adds nothing to it.
        "resources": main.get("resources", {}),
        "securityContext": UNPRIVILEGED | {"readOnlyRootFilesystem": True},
        "volumeMounts": [mount],
    }
    reader = {} if server.spec.command else entrypoint_reader(pod, main, copier, ENTRYPOINT_FILE)
    return merge(pod, {"spec": {"initContainers": [copier]}}, reader)
