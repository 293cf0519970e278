# Tool definitions that were reviewed and pinned. The gateway withholds any tool that is added or changed, until its
# digest is in this file. After a review, `kubectl mcp tools clock --pin` prints the new digests.
apiVersion: mcp-operator.dev/v1alpha1
kind: McpServer
metadata:
  name: clock
spec:
  command: uvx
  args: [mcp-server-time==2026.10.19, --local-timezone, UTC]
  tools:
    approved:
      convert_time: sha256:4664ad65b02c893a2c6ca933b6f25ece891ad241cfd22b213da314e65fad2443
      get_current_time: sha256:ee71259e74046226b2df551e1d2e9b2613b2039a30846db88af301be39494ec5
