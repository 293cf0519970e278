# Teaches Argo CD the health of the operator's kinds. Without it, a broken McpServer looks healthy.
#   kubectl --namespace argocd patch configmap argocd-cm --patch-file deploy/argocd/argocd-cm.yaml
data:
  resource.customizations.health.mcp-operator.dev_McpServer: &health |
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the operator"}
    end
    local conditions = {}
    for _, condition in ipairs(obj.status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready = conditions.Ready or {reason = "Connecting"}
    -- A Secret, ConfigMap or McpProfile may be on its way, and Degraded would fail the sync that brings it.
    local waiting = {Connecting = true, Progressing = true, UnresolvedReference = true, NoSuchProfile = true}
    local status = "Degraded"
    if ready.status == "True" then
      status = "Healthy"
    elseif waiting[ready.reason] or ready.status == "Unknown" then
      status = "Progressing"
    end
    return {status = status, message = ready.message or ready.reason}
  resource.customizations.health.mcp-operator.dev_McpProfile: *health
  resource.customizations.health.mcp-operator.dev_McpAgent: *health
