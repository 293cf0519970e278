# Example alerts. As they stand they are a Prometheus rule file, and also the `spec` of a PrometheusRule.
# Scrape the operator with honorLabels, or `namespace` will be its own and not the resource's.
groups:
  - name: mcp-operator
    rules:
      - alert: McpServerNotReady
        expr: max by (namespace, server) (mcp_operator_server_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "McpServer {{ $labels.namespace }}/{{ $labels.server }} has not been ready for 10 minutes"
          description: "Its status says why: kubectl mcp doctor -n {{ $labels.namespace }}"
      - alert: McpServerToolsDrifted
        expr: max by (namespace, server) (mcp_operator_server_tools_drifted) == 1
        labels: {severity: warning}
        annotations:
          summary: "The tools of McpServer {{ $labels.namespace }}/{{ $labels.server }} differ from the approved ones"
          description: "Review them: kubectl mcp tools {{ $labels.server }} --diff -n {{ $labels.namespace }}"
      - alert: McpServerLoginRequired
        expr: max by (namespace, server) (mcp_operator_server_login_required) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Someone has to sign in to McpServer {{ $labels.namespace }}/{{ $labels.server }}"
          description: "Its status says why. To sign in: kubectl mcp login {{ $labels.server }} -n {{ $labels.namespace }}"
      - alert: McpProfileDrifted
        expr: max by (namespace, profile) (mcp_operator_profile_drifted) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A file of McpProfile {{ $labels.namespace }}/{{ $labels.profile }} was edited and is not being updated"
          description: "See the edit: kubectl mcp diff {{ $labels.profile }} -n {{ $labels.namespace }}"
      - alert: McpOperatorUpdatesPaused
        expr: max(mcp_operator_updates_paused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A change to mcp-operator's image or pod settings failed on one workload, and the others wait
          description: "See which one, and why: kubectl mcp doctor -A"
      - alert: McpOperatorHasNoLeader
        expr: absent(mcp_operator_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of mcp-operator is reconciling
          description: Agents keep their tools, but no change takes effect and the other alerts are blind.
