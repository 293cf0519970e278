"""The pod of a profile's gateway."""

from mcp_operator.api.base import Body
from mcp_operator.api.profile import McpProfile
from mcp_operator.workloads.merge import merge
from mcp_operator.workloads.pod import own_image, pod_template, relay, relay_defaults, with_container
from mcp_operator.workloads.settings import PodSettings
from mcp_operator.workloads.workload import METRICS_PORT, Workload


def gateway_pod(profile: McpProfile, settings: PodSettings) -> Body:
    workload = Workload.of_gateway(profile)
    apart = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": workload.labels},
    }
    container = {"securityContext": {"readOnlyRootFilesystem": True}}
    defaults = merge(relay_defaults(workload), with_container(workload, container, topologySpreadConstraints=[apart]))
    fixed = merge(relay(workload, ["mcp-operator"], "gateway"), with_container(workload, own_image(settings)))
    [main] = fixed["spec"]["containers"]
    main["args"] += ["--metrics-port", str(METRICS_PORT)]
    main["ports"] += [{"name": "mcp-metrics", "containerPort": METRICS_PORT}]
    return pod_template(workload, settings, profile.spec.gateway.pod_template, defaults=defaults, fixed=fixed)
