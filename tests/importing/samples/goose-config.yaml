GOOSE_PROVIDER: ollama
extensions:
  developer:
    enabled: true
    type: builtin
    name: developer
  repo:
    enabled: true
    type: stdio
    name: Repo
    cmd: npx
    args: [-y, repo]
    envs:
      LEVEL: debug
    env_keys: [REPO_TOKEN]
    timeout: 300
    bundled: null
    available_tools: [read]
  wiki:
    enabled: false
    type: streamable_http
    name: wiki
    uri: https://a.example/mcp
    envs:
      TEAM: blue
    env_keys: [WIKI_TOKEN]
    headers:
      Authorization: Bearer ${WIKI_TOKEN}
      X-Team: $TEAM $OTHER
    available_tools: []
