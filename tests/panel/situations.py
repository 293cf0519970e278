"""States of a profile that several suites start from."""

from tests.support.conditions import wait_for
from tests.support.kube import manifest

FILE = "cordis.patch.yml"
READER = [
    {"apiGroups": ["mcp-operator.dev"], "resources": ["mcpservers", "mcpprofiles"], "verbs": ["get", "list", "watch"]}
]

HAND_WRITTEN = """\
- insert:
    - id: mcp-tickets
      name: '@deepseek-ai/dsh-mcp-client'
      config:
        serverName: tickets
        transport: streamable-http
        url: https://tickets.test/hidden-path?secret=hidden-key
        headers:
          Authorization: !!js '`Bearer ${process.env.TICKETS_TOKEN}`'
    - id: mcp-files
      name: '@deepseek-ai/dsh-mcp-client'
      config:
        serverName: files
        transport: stdio
        command: npx
        args: ['-y', '@modelcontextprotocol/server-filesystem', /data]
        env:
          FILES_TOKEN: !!js process.env.FILES_TOKEN
          PORT: '8080'
    - id: mcp-computed
      name: '@deepseek-ai/dsh-mcp-client'
      config: !!js "({serverName: 'computed', transport: 'stdio', command: 'true'})"
    - id: mcpx-taken
      name: some-other-plugin
"""


def hand_write(kube, text=HAND_WRITTEN):
    kube.apply(manifest("ConfigMap", "team", data={FILE: text}))
    kube.profile(handWritten={"configMapKeyRef": {"name": "team", "key": FILE}})
    wait_for(kube, "default", "Rendered", kind="McpProfile")


def drift(kube, edit=lambda text: text + "# a note\n"):
    """Edits the rendered file by hand, and returns the new text."""
    wait_for(kube, "default", "Rendered", kind="McpProfile")
    edited = edit(kube.rendered())
    kube.patch("ConfigMap", "default-mcp", {"data": {FILE: edited}})
    wait_for(kube, "default", "Drifted", kind="McpProfile")
    return edited


def specs(kube):
    return {each["metadata"]["name"]: each["spec"] for each in kube.list("McpServer")}


def saved_credentials(kube):
    """The values in the Secrets that hold literal credentials."""
    secrets = kube.list("Secret", labelSelector="app.kubernetes.io/component=credentials")
    return sorted(value for each in secrets for value in kube.secret_values(each["metadata"]["name"]).values())
