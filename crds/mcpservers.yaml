# Generated from operator/mcp_operator/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mcpservers.mcp-operator.dev
spec:
  group: mcp-operator.dev
  scope: Namespaced
  names:
    kind: McpServer
    listKind: McpServerList
    singular: mcpserver
    plural: mcpservers
    shortNames:
    - mcpsrv
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Tools
      type: integer
      jsonPath: .status.toolCount
    - name: Drifted
      type: string
      jsonPath: .status.conditions[?(@.type=="Drifted")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Profiles
      type: string
      jsonPath: .status.profiles
      priority: 1
    - name: Protocol
      type: string
      jsonPath: .status.protocolVersion
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        description: 'An MCP server: the operator keeps a connection to it and renders its row into its profiles'' files.'
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The server, and how to reach it.
            type: object
            properties:
              serverName:
                description: Agents see `mcp__<serverName>__<tool>`. Unique within a profile. The default is `metadata.name`.
                pattern: ^$|^[A-Za-z0-9_-]{1,32}$
                type: string
              enabled:
                description: False stops the server and removes its tools. The configuration stays.
                type: boolean
              profiles:
                description: The McpProfiles that it belongs to.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 32
                type: array
              transport:
                description: The default is `streamable-http` with a `url` or a `port`, else `stdio`. `sse` is for old servers.
                enum:
                - stdio
                - streamable-http
                - sse
                - ''
                type: string
              command:
                description: The executable of a stdio server. The default is the entrypoint of `image`, with `args` in place
                  of its `Cmd`.
                maxLength: 4096
                pattern: ^$|^[^\x00]*$
                type: string
              args:
                description: Its arguments, which are never split. They may hold `${cred:SECRET/KEY}` and `${env:NAME}`.
                items:
                  maxLength: 32768
                  pattern: ^[^\x00]*$
                  type: string
                maxItems: 256
                type: array
              env:
                description: Its environment. A value may be, or hold, a reference.
                additionalProperties:
                  maxLength: 32768
                  pattern: ^[^\x00]*$
                  type: string
                maxProperties: 256
                type: object
              envFrom:
                description: Secrets and ConfigMaps to add to the environment, as on a container. `env:NAME` reads from them.
                items:
                  type: object
                  properties:
                    configMapRef:
                      description: Every key of a ConfigMap.
                      type: object
                      properties:
                        name:
                          description: The object's name, in the same namespace.
                          maxLength: 253
                          pattern: ^$|^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        optional:
                          description: Whether it may be missing.
                          type: boolean
                      x-kubernetes-validations:
                      - rule: '!(has(self.name) && size(self.name) > 0) || (has(self.name) && size(self.name) > 0)'
                        message: set name
                    secretRef:
                      description: Every key of a Secret.
                      type: object
                      properties:
                        name:
                          description: The object's name, in the same namespace.
                          maxLength: 253
                          pattern: ^$|^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        optional:
                          description: Whether it may be missing.
                          type: boolean
                      x-kubernetes-validations:
                      - rule: '!(has(self.name) && size(self.name) > 0) || (has(self.name) && size(self.name) > 0)'
                        message: set name
                    prefix:
                      description: Put in front of each key.
                      maxLength: 253
                      pattern: ^$|^[^=\x00]*$
                      type: string
                  x-kubernetes-validations:
                  - rule: (has(self.configMapRef) && has(self.configMapRef.name) && size(self.configMapRef.name) > 0) != (has(self.secretRef)
                      && has(self.secretRef.name) && size(self.secretRef.name) > 0)
                    message: set exactly one of configMapRef and secretRef
                maxItems: 32
                type: array
              cwd:
                description: Its working directory.
                maxLength: 4096
                pattern: ^$|^[^\x00]*$
                type: string
              url:
                description: The address of a remote server. It may be, or hold, a reference.
                maxLength: 32768
                pattern: ^$|^[^\x00]*$
                type: string
              serverRef:
                description: A server that another namespace shares with this one, in place of a `command`, `url` or `image`.
                type: object
                properties:
                  namespace:
                    description: The namespace that shares the server.
                    maxLength: 63
                    pattern: ^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  name:
                    description: The McpServer's name there.
                    maxLength: 253
                    pattern: ^$|^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                x-kubernetes-validations:
                - rule: '!(has(self.__namespace__) && size(self.__namespace__) > 0) && !(has(self.name) && size(self.name)
                    > 0) || (has(self.__namespace__) && size(self.__namespace__) > 0) && (has(self.name) && size(self.name)
                    > 0)'
                  message: set namespace and name
              headers:
                description: Sent with each request to an HTTP server. A value may be, or hold, a reference.
                additionalProperties:
                  maxLength: 8192
                  pattern: ^[^\r\n\x00]*[\r\n]*$
                  type: string
                maxProperties: 64
                type: object
              oauth:
                description: Client credentials, or a person's login. The token is renewed before it expires.
                type: object
                properties:
                  flow:
                    description: With `Login`, a person signs in once with `kubectl mcp login`, and every other field is optional.
                    enum:
                    - ClientCredentials
                    - Login
                    - ''
                    type: string
                  tokenUrl:
                    description: The token endpoint. `Login` discovers it, and refuses any other than this one.
                    maxLength: 32768
                    pattern: ^$|^[^\x00]*$
                    type: string
                  clientId:
                    description: The client's id. Without one, `Login` registers a client.
                    maxLength: 32768
                    pattern: ^$|^[^\x00]*$
                    type: string
                  clientSecret:
                    description: The client's secret, best as a reference.
                    maxLength: 32768
                    pattern: ^$|^[^\x00]*$
                    type: string
                  scopes:
                    description: The scopes to ask for. Without any, `Login` asks for those that the server suggests.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 64
                    type: array
                  resource:
                    description: The `resource` to ask a token for, where that is not the server's URL.
                    maxLength: 4096
                    pattern: ^$|^[^\x00]*$
                    type: string
                  audience:
                    description: The `audience` to ask a token for, at providers that want one.
                    maxLength: 4096
                    pattern: ^$|^[^\x00]*$
                    type: string
                x-kubernetes-validations:
                - rule: (has(self.flow) && self.flow == 'Login') || (has(self.tokenUrl) && size(self.tokenUrl) > 0) || !((has(self.flow)
                    && size(self.flow) > 0) || (has(self.tokenUrl) && size(self.tokenUrl) > 0) || (has(self.clientId) && size(self.clientId)
                    > 0) || (has(self.clientSecret) && size(self.clientSecret) > 0) || (has(self.scopes) && size(self.scopes)
                    > 0) || (has(self.resource) && size(self.resource) > 0) || (has(self.audience) && size(self.audience)
                    > 0))
                  message: 'client credentials need tokenUrl: set it, or set flow: Login'
                  fieldPath: .tokenUrl
                - rule: (has(self.flow) && self.flow == 'Login') || (has(self.clientId) && size(self.clientId) > 0) || !((has(self.flow)
                    && size(self.flow) > 0) || (has(self.tokenUrl) && size(self.tokenUrl) > 0) || (has(self.clientId) && size(self.clientId)
                    > 0) || (has(self.clientSecret) && size(self.clientSecret) > 0) || (has(self.scopes) && size(self.scopes)
                    > 0) || (has(self.resource) && size(self.resource) > 0) || (has(self.audience) && size(self.audience)
                    > 0))
                  message: 'client credentials need clientId: set it, or set flow: Login'
                  fieldPath: .clientId
                - rule: (has(self.flow) && self.flow == 'Login') || (has(self.clientSecret) && size(self.clientSecret) > 0)
                    || !((has(self.flow) && size(self.flow) > 0) || (has(self.tokenUrl) && size(self.tokenUrl) > 0) || (has(self.clientId)
                    && size(self.clientId) > 0) || (has(self.clientSecret) && size(self.clientSecret) > 0) || (has(self.scopes)
                    && size(self.scopes) > 0) || (has(self.resource) && size(self.resource) > 0) || (has(self.audience) &&
                    size(self.audience) > 0))
                  message: 'client credentials need clientSecret: set it, or set flow: Login'
                  fieldPath: .clientSecret
                - rule: '!(has(self.tokenUrl) && size(self.tokenUrl) > 0) || self.tokenUrl.matches(r''^((?i:https?)://[^/\s]|cred:|env:|\$\{cred:|\$\{env:)'')'
                  message: tokenUrl must start with http:// or https://, or be a reference such as cred:SECRET/KEY
                  fieldPath: .tokenUrl
                - rule: '!(has(self.flow) && self.flow == ''Login'') || !(has(self.clientSecret) && size(self.clientSecret)
                    > 0) || (has(self.clientId) && size(self.clientId) > 0)'
                  message: 'clientSecret needs clientId: set both, or neither for a client that is registered at login'
                  fieldPath: .clientSecret
              tlsInsecure:
                description: Skips certificate verification, for this server only.
                type: boolean
              tlsCaFile:
                description: The path of a PEM file with the server's CA. Local runner only.
                maxLength: 4096
                pattern: ^$|^[^\x00]*$
                type: string
              tlsCa:
                description: The server's CA, from a ConfigMap or a Secret.
                type: object
                properties:
                  configMapKeyRef:
                    description: PEM certificates in a ConfigMap.
                    type: object
                    properties:
                      name:
                        description: The object's name, in the same namespace.
                        maxLength: 253
                        pattern: ^$|^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      key:
                        description: The key in it.
                        maxLength: 253
                        pattern: ^$|^[-._a-zA-Z0-9]+$
                        type: string
                    x-kubernetes-validations:
                    - rule: '!(has(self.name) && size(self.name) > 0) && !(has(self.key) && size(self.key) > 0) || (has(self.name)
                        && size(self.name) > 0) && (has(self.key) && size(self.key) > 0)'
                      message: set name and key
                  secretKeyRef:
                    description: PEM certificates in a Secret.
                    type: object
                    properties:
                      name:
                        description: The object's name, in the same namespace.
                        maxLength: 253
                        pattern: ^$|^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      key:
                        description: The key in it.
                        maxLength: 253
                        pattern: ^$|^[-._a-zA-Z0-9]+$
                        type: string
                    x-kubernetes-validations:
                    - rule: '!(has(self.name) && size(self.name) > 0) && !(has(self.key) && size(self.key) > 0) || (has(self.name)
                        && size(self.name) > 0) && (has(self.key) && size(self.key) > 0)'
                      message: set name and key
                x-kubernetes-validations:
                - rule: '!((has(self.configMapKeyRef) && has(self.configMapKeyRef.name) && size(self.configMapKeyRef.name)
                    > 0) && (has(self.secretKeyRef) && has(self.secretKeyRef.name) && size(self.secretKeyRef.name) > 0))'
                  message: set configMapKeyRef or secretKeyRef, not both
              toolCallTimeoutMs:
                description: How long a tool call may take.
                maximum: 86400000
                minimum: 1
                type: integer
              startupTimeoutMs:
                description: How long the handshake and first tool list may take. The default is 120000 for stdio, else 20000.
                maximum: 86400000
                minimum: 1
                type: integer
              failOnStartupError:
                description: True stalls after a failed first connection, with no retry.
                type: boolean
              reconnectEnabled:
                description: Whether a lost connection is tried again.
                type: boolean
              reconnectMaxAttempts:
                description: Tries in a row, 0.5 s to 30 s apart, before `GaveUp`. 30 s of uptime refills the budget.
                maximum: 1000000
                minimum: 1
                type: integer
              runIn:
                description: '`Agent` puts the real command or URL in the row, for the agent to open itself. Nothing is started
                  or probed.'
                enum:
                - Cluster
                - Agent
                - ''
                type: string
              image:
                description: The image that a stdio server runs in, or with `port`, an HTTP server to host.
                maxLength: 512
                pattern: ^$|^\S*$
                type: string
              port:
                description: The port that the hosted HTTP server listens on.
                maximum: 65535
                minimum: 1
                type: integer
              path:
                description: The path of the hosted HTTP server.
                maxLength: 1024
                pattern: ^$|^/\S*$
                type: string
              podTemplate:
                description: Merged into the generated pod. The operator's labels, token and bridge win.
                type: object
                properties:
                  metadata:
                    description: Labels and annotations for the pod.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    description: Any part of a pod's spec.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
              sessions:
                description: '`Shared` is one process or HTTP session for all clients, and `PerClient` one for each client
                  session. The default is `Shared` for stdio, and `PerClient` for an HTTP server that keeps sessions.'
                enum:
                - Shared
                - PerClient
                - ''
                type: string
              maxSessions:
                description: The most processes that `PerClient` starts. It does not limit HTTP sessions.
                maximum: 1024
                minimum: 1
                type: integer
              protocolVersion:
                description: The only MCP version to speak to the server. By default it is negotiated.
                enum:
                - '2024-11-05'
                - '2025-03-26'
                - '2025-06-18'
                - '2025-11-25'
                - '2026-07-28'
                - ''
                type: string
              updateStrategy:
                description: '`Auto` proves a changed pod beside the old one where it can, and restarts a changed process
                  in place. `Verified` proves both beside the old version. `Recreate` never runs two versions.'
                enum:
                - Auto
                - Verified
                - Recreate
                - ''
                type: string
              idleTimeout:
                description: Stops a stdio or hosted server that has had no call for this long, such as `90s` or `1h30m`.
                  A call starts it again. Unset is never.
                maxLength: 32
                pattern: ^$|^([0-9]{1,6}[hms])*[1-9][0-9]{0,5}[hms](0[ms])*$
                type: string
              tools:
                description: Which tools agents get, and what happens when they change.
                type: object
                properties:
                  allow:
                    description: Globs of the tools that agents may see and call. Unset allows all.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 256
                    type: array
                  deny:
                    description: Globs of the tools that they may not. Deny wins.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 256
                    type: array
                  onChange:
                    description: 'When a tool''s definition changes: `Accept` it, `Report` it, or also `Withhold` it from
                      agents until it is approved. The default is `Accept`, or `Withhold` when `approved` is set.'
                    enum:
                    - Accept
                    - Report
                    - Withhold
                    - ''
                    type: string
                  approved:
                    description: The approved digest of each tool, as `kubectl mcp tools NAME --pin` prints them.
                    additionalProperties:
                      pattern: ^sha256:[0-9a-f]{64}$
                      type: string
                    maxProperties: 1000
                    type: object
                  overrides:
                    description: Another `name` or `description` for a tool, by the server's own name for it. The other fields
                      here, and access rules, go on using the server's own names.
                    additionalProperties:
                      type: object
                      properties:
                        name:
                          description: The name that agents see.
                          maxLength: 64
                          pattern: ^$|^[A-Za-z0-9_-]+$
                          type: string
                        description:
                          description: The description that agents see.
                          maxLength: 4096
                          type: string
                    maxProperties: 128
                    type: object
                x-kubernetes-validations:
                - rule: '!has(self.overrides) || self.overrides.all(a, !has(self.overrides[a].name) || self.overrides[a].name
                    == '''' || self.overrides.exists_one(b, has(self.overrides[b].name) && self.overrides[b].name == self.overrides[a].name))'
                  message: 'two tools are given the same name: change one'
                  fieldPath: .overrides
              resources:
                description: Which resources agents get, by URI.
                type: object
                properties:
                  allow:
                    description: Globs of those that agents may see and use. Unset allows all.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 256
                    type: array
                  deny:
                    description: Globs of those that they may not. Deny wins.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 256
                    type: array
              prompts:
                description: Which prompts agents get, by name.
                type: object
                properties:
                  allow:
                    description: Globs of those that agents may see and use. Unset allows all.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 256
                    type: array
                  deny:
                    description: Globs of those that they may not. Deny wins.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 256
                    type: array
              share:
                description: Which other namespaces may use it through a `serverRef`, and for what. Rules add up.
                items:
                  type: object
                  properties:
                    tools:
                      description: Globs of the tools that it grants, by the server's own names.
                      items:
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                      nullable: true
                    resources:
                      description: Globs of the resource URIs that it grants.
                      items:
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                      nullable: true
                    prompts:
                      description: Globs of the prompts that it grants.
                      items:
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                      nullable: true
                    readOnly:
                      description: Grants only tools whose `readOnlyHint` is true.
                      type: boolean
                      nullable: true
                    when:
                      description: CEL over `args`, `tool`, `server` and `claims`. It grants a tool call only if the value
                        is `true`.
                      maxLength: 4096
                      minLength: 1
                      type: string
                      nullable: true
                    namespaces:
                      description: Globs of the namespaces that it applies to. A rule with nothing else grants all of the
                        server.
                      items:
                        maxLength: 256
                        pattern: ^[-a-z0-9*?!\[\]]+$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    limits:
                      description: Counted for each namespace. Where several rules apply to one, the lowest limit holds.
                      type: object
                      properties:
                        callsPerMinute:
                          description: The most calls in a minute, on each gateway replica.
                          maximum: 100000000
                          minimum: 1
                          type: integer
                        openCalls:
                          description: The most calls at once, on each gateway replica.
                          maximum: 1000000
                          minimum: 1
                          type: integer
                      nullable: true
                  required:
                  - namespaces
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - rule: 'size(dyn(self)) == (has(self.tools) ? 1 : 0) + (has(self.resources) ? 1 : 0) + (has(self.prompts)
                      ? 1 : 0) + (has(self.readOnly) ? 1 : 0) + (has(self.when) ? 1 : 0) + (has(self.namespaces) ? 1 : 0)
                      + (has(self.limits) ? 1 : 0)'
                    message: 'a field is null or unknown: give it a value, or remove it. A rule has tools, resources, prompts,
                      readOnly, when, namespaces, limits'
                maxItems: 64
                type: array
            x-kubernetes-validations:
            - rule: (has(self.command) && size(self.command) > 0) || (has(self.url) && size(self.url) > 0) || (has(self.image)
                && size(self.image) > 0) || (has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name)
                > 0)
              message: set command or image (a stdio server), url (a remote server), or image with port (an HTTP server to
                host), or serverRef (a server that another namespace shares)
            - rule: '!((has(self.url) && size(self.url) > 0) && ((has(self.command) && size(self.command) > 0) || (has(self.image)
                && size(self.image) > 0)))'
              message: 'url names a remote server, so it can''t be set with command or image: remove one side'
              fieldPath: .url
            - rule: '!(has(self.url) && size(self.url) > 0) || self.url.matches(r''^((?i:https?)://[^/\s]|cred:|env:|\$\{cred:|\$\{env:)'')'
              message: url must start with http:// or https://, or be a reference such as cred:SECRET/KEY
              fieldPath: .url
            - rule: '!(has(self.transport) && size(self.transport) > 0) || (self.transport == ''stdio'') == (((has(self.command)
                && size(self.command) > 0) || (has(self.image) && size(self.image) > 0)) && !has(self.port))'
              message: 'transport is stdio without a url or a port, else streamable-http or sse: correct it or leave it out'
              fieldPath: .transport
            - rule: '!has(self.port) || (has(self.image) && size(self.image) > 0)'
              message: 'port needs image: set the image to host, or put the port in url'
              fieldPath: .port
            - rule: '!(has(self.args) && size(self.args) > 0) || (has(self.command) && size(self.command) > 0) || (has(self.image)
                && size(self.image) > 0)'
              message: 'args needs command or image: a remote server takes none'
              fieldPath: .args
            - rule: '!(has(self.env) && size(self.env) > 0) || (has(self.command) && size(self.command) > 0) || (has(self.image)
                && size(self.image) > 0)'
              message: 'env needs command or image: for a remote server, use headers'
              fieldPath: .env
            - rule: '!(has(self.cwd) && size(self.cwd) > 0) || (has(self.command) && size(self.command) > 0) || (has(self.image)
                && size(self.image) > 0)'
              message: 'cwd needs command or image: a remote server has none'
              fieldPath: .cwd
            - rule: '!(has(self.podTemplate) && (has(self.podTemplate.metadata) || has(self.podTemplate.spec))) || (has(self.command)
                && size(self.command) > 0) || (has(self.image) && size(self.image) > 0)'
              message: 'podTemplate needs command or image: a remote server has no pod'
              fieldPath: .podTemplate
            - rule: '!((has(self.updateStrategy) && size(self.updateStrategy) > 0) && self.updateStrategy != ''Auto'') ||
                (has(self.command) && size(self.command) > 0) || (has(self.image) && size(self.image) > 0)'
              message: 'updateStrategy needs command or image: the operator doesn''t run a remote server'
              fieldPath: .updateStrategy
            - rule: '!(has(self.idleTimeout) && size(self.idleTimeout) > 0) || (has(self.command) && size(self.command) >
                0) || (has(self.image) && size(self.image) > 0)'
              message: 'idleTimeout needs command or image: the operator doesn''t run a remote server'
              fieldPath: .idleTimeout
            - rule: '!(has(self.headers) && size(self.headers) > 0) || (has(self.url) && size(self.url) > 0) || has(self.port)'
              message: 'headers needs url or port: for a stdio server, use env'
              fieldPath: .headers
            - rule: '!((has(self.oauth) && has(self.oauth.tokenUrl) && size(self.oauth.tokenUrl) > 0) || (has(self.oauth)
                && has(self.oauth.flow) && self.oauth.flow == ''Login'')) || (has(self.url) && size(self.url) > 0) || has(self.port)'
              message: 'oauth needs url or port: for a stdio server, use env'
              fieldPath: .oauth
            - rule: '!(has(self.oauth) && has(self.oauth.flow) && self.oauth.flow == ''Login'') || (has(self.url) && size(self.url)
                > 0)'
              message: 'flow: Login is for a remote server: set url, or use client credentials'
              fieldPath: .oauth
            - rule: '!(has(self.transport) && self.transport == ''sse'' && has(self.protocolVersion) && self.protocolVersion
                == ''2026-07-28'')'
              message: 'protocolVersion 2026-07-28 has no sse transport: choose an earlier version, or streamable-http'
              fieldPath: .protocolVersion
            - rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.image) && size(self.image) > 0))'
              message: 'image can''t be used with runIn: Agent, where the agent opens the server itself: remove one of the
                two'
              fieldPath: .image
            - rule: '!((has(self.runIn) && self.runIn == ''Agent'') && ((has(self.oauth) && has(self.oauth.tokenUrl) && size(self.oauth.tokenUrl)
                > 0) || (has(self.oauth) && has(self.oauth.flow) && self.oauth.flow == ''Login'')))'
              message: 'oauth can''t be used with runIn: Agent, where the agent opens the server itself: remove one of the
                two'
              fieldPath: .oauth
            - rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.tlsInsecure) && self.tlsInsecure))'
              message: 'tlsInsecure can''t be used with runIn: Agent, where the agent opens the server itself: remove one
                of the two'
              fieldPath: .tlsInsecure
            - rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.tlsCaFile) && size(self.tlsCaFile) > 0))'
              message: 'tlsCaFile can''t be used with runIn: Agent, where the agent opens the server itself: remove one of
                the two'
              fieldPath: .tlsCaFile
            - rule: '!((has(self.runIn) && self.runIn == ''Agent'') && ((has(self.tlsCa) && has(self.tlsCa.configMapKeyRef)
                && has(self.tlsCa.configMapKeyRef.name) && size(self.tlsCa.configMapKeyRef.name) > 0) || (has(self.tlsCa)
                && has(self.tlsCa.secretKeyRef) && has(self.tlsCa.secretKeyRef.name) && size(self.tlsCa.secretKeyRef.name)
                > 0)))'
              message: 'tlsCa can''t be used with runIn: Agent, where the agent opens the server itself: remove one of the
                two'
              fieldPath: .tlsCa
            - rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.envFrom) && size(self.envFrom) > 0))'
              message: 'envFrom can''t be used with runIn: Agent, where the agent opens the server itself: remove one of the
                two'
              fieldPath: .envFrom
            - rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.podTemplate) && (has(self.podTemplate.metadata)
                || has(self.podTemplate.spec))))'
              message: 'podTemplate can''t be used with runIn: Agent, where the agent opens the server itself: remove one
                of the two'
              fieldPath: .podTemplate
            - rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.sessions) && self.sessions == ''PerClient''))'
              message: 'sessions can''t be used with runIn: Agent, where the agent opens the server itself: remove one of
                the two'
              fieldPath: .sessions
            - rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.protocolVersion) && size(self.protocolVersion)
                > 0))'
              message: 'protocolVersion can''t be used with runIn: Agent, where the agent opens the server itself: remove
                one of the two'
              fieldPath: .protocolVersion
            - rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.tools) && ((has(self.tools) && has(self.tools.allow)
                && size(self.tools.allow) > 0) || (has(self.tools) && has(self.tools.deny) && size(self.tools.deny) > 0) ||
                (has(self.tools) && has(self.tools.approved) && size(self.tools.approved) > 0) || (has(self.tools) && has(self.tools.overrides)
                && size(self.tools.overrides) > 0) || (has(self.tools) && has(self.tools.onChange) && size(self.tools.onChange)
                > 0) && self.tools.onChange != ''Accept'')))'
              message: 'tools can''t be used with runIn: Agent, where the agent opens the server itself: remove one of the
                two'
              fieldPath: .tools
            - rule: '!((has(self.runIn) && self.runIn == ''Agent'') && ((has(self.resources) && has(self.resources.allow)
                && size(self.resources.allow) > 0) || (has(self.resources) && has(self.resources.deny) && size(self.resources.deny)
                > 0)))'
              message: 'resources can''t be used with runIn: Agent, where the agent opens the server itself: remove one of
                the two'
              fieldPath: .resources
            - rule: '!((has(self.runIn) && self.runIn == ''Agent'') && ((has(self.prompts) && has(self.prompts.allow) && size(self.prompts.allow)
                > 0) || (has(self.prompts) && has(self.prompts.deny) && size(self.prompts.deny) > 0)))'
              message: 'prompts can''t be used with runIn: Agent, where the agent opens the server itself: remove one of the
                two'
              fieldPath: .prompts
            - rule: '!((has(self.runIn) && self.runIn == ''Agent'') && ((has(self.updateStrategy) && size(self.updateStrategy)
                > 0) && self.updateStrategy != ''Auto''))'
              message: 'updateStrategy can''t be used with runIn: Agent, where the agent opens the server itself: remove one
                of the two'
              fieldPath: .updateStrategy
            - rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.idleTimeout) && size(self.idleTimeout) >
                0))'
              message: 'idleTimeout can''t be used with runIn: Agent, where the agent opens the server itself: remove one
                of the two'
              fieldPath: .idleTimeout
            - rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.serverRef) && has(self.serverRef.name) &&
                size(self.serverRef.name) > 0))'
              message: 'serverRef can''t be used with runIn: Agent, where the agent opens the server itself: remove one of
                the two'
              fieldPath: .serverRef
            - rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.share) && size(self.share) > 0))'
              message: 'share can''t be used with runIn: Agent, where the agent opens the server itself: remove one of the
                two'
              fieldPath: .share
            - rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name) > 0) && (has(self.share)
                && size(self.share) > 0))'
              message: 'share can''t be used with serverRef, as only a server''s owner may share it: remove one of the two'
              fieldPath: .share
            - rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name) > 0) && (has(self.command)
                && size(self.command) > 0))'
              message: 'command can''t be used with serverRef, where the owner decides how the server is reached: remove one
                of the two'
              fieldPath: .command
            - rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name) > 0) && (has(self.url)
                && size(self.url) > 0))'
              message: 'url can''t be used with serverRef, where the owner decides how the server is reached: remove one of
                the two'
              fieldPath: .url
            - rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name) > 0) && (has(self.image)
                && size(self.image) > 0))'
              message: 'image can''t be used with serverRef, where the owner decides how the server is reached: remove one
                of the two'
              fieldPath: .image
            - rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name) > 0) && (has(self.transport)
                && size(self.transport) > 0))'
              message: 'transport can''t be used with serverRef, where the owner decides how the server is reached: remove
                one of the two'
              fieldPath: .transport
            - rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name) > 0) && (has(self.sessions)
                && size(self.sessions) > 0))'
              message: 'sessions can''t be used with serverRef, where the owner decides how the server is reached: remove
                one of the two'
              fieldPath: .sessions
            - rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name) > 0) && (has(self.protocolVersion)
                && size(self.protocolVersion) > 0))'
              message: 'protocolVersion can''t be used with serverRef, where the owner decides how the server is reached:
                remove one of the two'
              fieldPath: .protocolVersion
            - rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name) > 0) && (has(self.envFrom)
                && size(self.envFrom) > 0))'
              message: 'envFrom can''t be used with serverRef, where the owner decides how the server is reached: remove one
                of the two'
              fieldPath: .envFrom
            - rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name) > 0) && (has(self.tlsInsecure)
                && self.tlsInsecure))'
              message: 'tlsInsecure can''t be used with serverRef, where the owner decides how the server is reached: remove
                one of the two'
              fieldPath: .tlsInsecure
            - rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name) > 0) && (has(self.tlsCaFile)
                && size(self.tlsCaFile) > 0))'
              message: 'tlsCaFile can''t be used with serverRef, where the owner decides how the server is reached: remove
                one of the two'
              fieldPath: .tlsCaFile
            - rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name) > 0) && ((has(self.tlsCa)
                && has(self.tlsCa.configMapKeyRef) && has(self.tlsCa.configMapKeyRef.name) && size(self.tlsCa.configMapKeyRef.name)
                > 0) || (has(self.tlsCa) && has(self.tlsCa.secretKeyRef) && has(self.tlsCa.secretKeyRef.name) && size(self.tlsCa.secretKeyRef.name)
                > 0)))'
              message: 'tlsCa can''t be used with serverRef, where the owner decides how the server is reached: remove one
                of the two'
              fieldPath: .tlsCa
            - rule: '!has(self.env) || self.env.all(key, key != ''__jsExpr'' && key.matches(r''^[^=\x00]+$''))'
              message: 'every key must be a legal variable name other than __jsExpr: rename the one that isn''t'
              fieldPath: .env
            - rule: '!has(self.headers) || self.headers.all(key, key != ''__jsExpr'' && key.matches(r''^[-!#$%&*+.^_`|~0-9A-Za-z]+$''))'
              message: 'every key must be a legal header name other than __jsExpr: rename the one that isn''t'
              fieldPath: .headers
          status:
            description: What the operator has found.
            type: object
            properties:
              observedGeneration:
                description: The generation of the spec that this status speaks of.
                type: integer
              conditions:
                description: The resource's state, one aspect each.
                items:
                  type: object
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: Why, in one word.
                      type: string
                    message:
                      description: Why, and what to do about it.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that it speaks of.
                      type: integer
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                type: array
              lastHandledHeal:
                description: The last `<mode>@<token>` value of the heal annotation that was handled.
                type: string
              earlierHeals:
                description: Hashes of the 20 such values before it, so that going back to one doesn't repeat it.
                items:
                  type: string
                type: array
              handledBareHeal:
                description: Marks a heal without a token as handled, until its annotation has been removed.
                type: string
              reconnectedAt:
                description: When the heal mode `reconnect` was last given.
                type: string
              state:
                description: The connection in one word.
                enum:
                - connecting
                - ok
                - error
                - disabled
                type: string
              message:
                description: What is wrong and what to do, or that all is well.
                type: string
              preflight:
                description: What was found wrong before the command was run.
                type: string
              failure:
                description: The last error itself, with the tail of stderr.
                type: string
              serverName:
                description: The serverName that it holds.
                type: string
              profiles:
                description: The profiles in which it holds that name.
                items:
                  type: string
                type: array
              serverInfo:
                description: What the server says that it is.
                type: object
                properties:
                  name:
                    description: The name that the server gives itself.
                    type: string
                  version:
                    description: The version that it gives.
                    type: string
              protocolVersion:
                description: The MCP version that it speaks.
                type: string
              toolCount:
                description: How many tools agents get.
                type: integer
              tools:
                description: Their names, 200 at most.
                items:
                  type: string
                type: array
              toolsDigest:
                description: One digest of every tool definition that the server lists.
                type: string
              observedProfileReconnect:
                description: The latest `reconnectedAt` of its profiles that has been taken into account.
                type: string
              endpoint:
                description: A remote server's address, masked to its scheme and host.
                type: string
              sharedWith:
                description: The namespaces that use it through `share`. It may lag by a few seconds.
                type: object
                properties:
                  count:
                    description: How many namespaces have an enabled serverRef that a share grants.
                    type: integer
                  namespaces:
                    description: Their names, 50 at most.
                    items:
                      type: string
                    type: array
            default:
              observedGeneration: -1
            x-kubernetes-map-type: atomic
        x-kubernetes-validations:
        - rule: (has(self.spec) && has(self.spec.serverName) && size(self.spec.serverName) > 0) || self.metadata.name.matches(r'^[A-Za-z0-9_-]{1,32}$')
          message: 'metadata.name can''t serve as the serverName (32 letters, digits, _ or - at most): set spec.serverName'
        required:
        - spec
