name: Local assistant
version: 1.0.0
schema: v1
mcpServers:
  - name: repo
    command: npx
    args: [-y, repo]
    env:
      TOKEN: ${{ secrets.REPO_TOKEN }}
    connectionTimeout: 5000
  - name: wiki
    type: sse
    url: https://a.example/mcp
    apiKey: ${{ secrets.WIKI_KEY }}
    requestOptions:
      verifySsl: false
      headers:
        X-Team: blue
  - uses: example/search
