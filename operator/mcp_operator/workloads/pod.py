"""The pod that every workload starts from. It passes the `restricted` Pod Security level."""

from mcp_operator.api.base import Body
from mcp_operator.api.server import PodTemplate
from mcp_operator.contract.config import CONFIG_FILE
from mcp_operator.workloads.merge import merge
from mcp_operator.workloads.settings import PodSettings
from mcp_operator.workloads.workload import Workload

USER = 65532
HOME = "/home/mcp"
CONFIG_MOUNT = "/etc/mcp-operator"
UNPRIVILEGED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
# Volumes of which each pod has its own, or that nobody writes to. `name` is the one key that isn't a volume's type.
_UNSHARED_VOLUMES = {"name", "emptyDir", "ephemeral", "configMap", "secret", "projected", "downwardAPI", "image", "csi"}


def pod_template(
    workload: Workload, settings: PodSettings, theirs: PodTemplate | None, *, defaults: Body, fixed: Body
) -> Body:
    """The install's template and then the user's go over `defaults`. What is `fixed` goes over both."""
    install = settings.gateway if workload.component == "gateway" else settings.server
    chosen = [{"metadata": each.metadata, "spec": each.spec} for each in (install.pod_template, theirs) if each]
    base = _base(workload, settings, install.resources)
    return merge(base, defaults, *chosen, fixed, {"metadata": {"labels": workload.slot_labels}})


def can_overlap(pod: Body) -> bool:
    """False for a pod that would share storage or a node's ports with its other version."""
    spec = pod["spec"]
    containers = [*spec["containers"], *spec.get("initContainers", [])]
    host_port = any(port.get("hostPort") for container in containers for port in container.get("ports", []))
    shares_storage = any(volume.keys() - _UNSHARED_VOLUMES for volume in spec.get("volumes", []))
    return not (host_port or shares_storage or spec.get("hostNetwork"))


def with_container(workload: Workload, container: Body, **spec: object) -> Body:
    """A template with these fields of the main container and of the pod."""
    return {"spec": {"containers": [{"name": workload.component, **container}], **spec}}


def own_image(settings: PodSettings) -> Body:
    return {"image": settings.image, "imagePullPolicy": settings.image_pull_policy}


def literal(text: str) -> str:
    """For a container's command, args or env, where the kubelet would expand `$(NAME)`."""
    return text.replace("$", "$$")


def relay_defaults(workload: Workload) -> Body:
    def probe(path: str, **timing: int) -> Body:
        return {"httpGet": {"path": path, "port": workload.port}, "timeoutSeconds": 5, **timing}

    probes = {
        "startupProbe": probe("/readyz", periodSeconds=1, failureThreshold=120),
        "readinessProbe": probe("/readyz", periodSeconds=5),
        "livenessProbe": probe("/healthz", periodSeconds=20),
    }
    return with_container(workload, probes)


def relay(workload: Workload, program: list[str], role: str, *flags: str) -> Body:
    """The main container as a gateway or a bridge, which reads its configuration from the workload's Secret."""
    container = {
        "command": program,
        "args": [role, "--config", CONFIG_MOUNT, "--port", str(workload.port), *flags],
        "ports": [{"name": "mcp", "containerPort": workload.port}],
        "volumeMounts": [{"name": "mcp-config", "mountPath": CONFIG_MOUNT, "readOnly": True}],
    }
    secret = {"secretName": workload.name, "items": [{"key": CONFIG_FILE, "path": CONFIG_FILE}]}
    return with_container(workload, container, volumes=[{"name": "mcp-config", "secret": secret}])


def _base(workload: Workload, settings: PodSettings, resources: Body) -> Body:
    writable = {"mcp-home": HOME, "mcp-tmp": "/tmp"}
    container = {
        "env": [{"name": name, "value": literal(value)} for name, value in ({"HOME": HOME} | settings.env).items()],
        "resources": resources,
        "securityContext": UNPRIVILEGED,
        "volumeMounts": [{"name": name, "mountPath": path} for name, path in writable.items()],
    }
    pod = with_container(
        workload,
        container,
        automountServiceAccountToken=False,
        enableServiceLinks=False,
        imagePullSecrets=[{"name": name} for name in settings.image_pull_secrets],
        # A number, because many images would run as root or name their user, and the kubelet then refuses them.
        securityContext={
            "runAsNonRoot": True,
            "runAsUser": USER,
            "runAsGroup": USER,
            "fsGroup": USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        volumes=[{"name": name, "emptyDir": {}} for name in writable],
    )
    return pod | {"metadata": {"annotations": {"kubectl.kubernetes.io/default-container": workload.component}}}
