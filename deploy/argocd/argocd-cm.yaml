# Teaches Argo CD the health of both kinds. Without it, a broken McpServer looks healthy.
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
    local status = "Degraded"
    if ready.status == "True" then
      status = "Healthy"
    elseif ready.reason == "Connecting" or ready.status == "Unknown" then
      status = "Progressing"
    end
    return {status = status, message = ready.message or ready.reason}
  resource.customizations.health.mcp-operator.dev_McpProfile: *health
