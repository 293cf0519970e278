# A server that needs the agent's own files. The agent starts it, and the operator only writes its row.
# WORKSPACE is a variable of the agent's environment.
apiVersion: mcp-operator.dev/v1alpha1
kind: McpServer
metadata:
  name: files
spec:
  runIn: Agent
  command: npx
  args: [-y, "@modelcontextprotocol/server-filesystem", "${env:WORKSPACE}"]
