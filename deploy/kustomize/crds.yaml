# Generated from deploy/chart by `make generate`.
---
# Source: mcp-operator/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: mcpagents.mcp-operator.dev
spec:
  group: mcp-operator.dev
  names:
    kind: McpAgent
    listKind: McpAgentList
    plural: mcpagents
    shortNames:
    - mcpagent
    singular: mcpagent
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.profile
      name: Profile
      type: string
    - jsonPath: .status.authentication
      name: Authentication
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.secretName
      name: Secret
      priority: 1
      type: string
    - jsonPath: .status.audience
      name: Audience
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'A caller of a profile''s gateway: how it proves itself, what
          it may use, and how much.'
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Who it is, and what it may do.
            properties:
              access:
                description: What it may use. Rules add up, as in RBAC, and a server's
                  own filters still apply.
                items:
                  properties:
                    prompts:
                      description: Globs of the prompts that it grants.
                      items:
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 256
                      minItems: 1
                      nullable: true
                      type: array
                    readOnly:
                      description: Grants only tools whose `readOnlyHint` is true.
                      nullable: true
                      type: boolean
                    resources:
                      description: Globs of the resource URIs that it grants.
                      items:
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 256
                      minItems: 1
                      nullable: true
                      type: array
                    servers:
                      description: Globs of the serverNames that it applies to. A
                        rule with nothing else grants all of those servers.
                      items:
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    tools:
                      description: Globs of the tools that it grants, by the server's
                        own names.
                      items:
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 256
                      minItems: 1
                      nullable: true
                      type: array
                    when:
                      description: CEL over `args`, `tool`, `server` and `claims`.
                        It grants a tool call only if the value is `true`.
                      maxLength: 4096
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - servers
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - message: 'a field is null or unknown: give it a value, or remove
                      it. A rule has tools, resources, prompts, readOnly, when, servers'
                    rule: 'size(dyn(self)) == (has(self.tools) ? 1 : 0) + (has(self.resources)
                      ? 1 : 0) + (has(self.prompts) ? 1 : 0) + (has(self.readOnly)
                      ? 1 : 0) + (has(self.when) ? 1 : 0) + (has(self.servers) ? 1
                      : 0)'
                maxItems: 128
                minItems: 1
                type: array
              enabled:
                description: False cuts it off at once, open calls and streams included.
                type: boolean
              limits:
                description: How much it may call.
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
                type: object
              oidc:
                description: It proves itself with a JWT. With neither this nor `serviceAccount`,
                  the operator generates a token.
                properties:
                  audience:
                    description: A value that the token's `aud` must have.
                    maxLength: 1024
                    type: string
                  claims:
                    additionalProperties:
                      maxLength: 1024
                      minLength: 1
                      nullable: true
                      type: string
                    description: Values that the token's claims must be equal to,
                      or contain if they are lists. Unset admits every token.
                    maxProperties: 32
                    minProperties: 1
                    nullable: true
                    type: object
                    x-kubernetes-validations:
                    - message: 'a value is null: give it one, or remove its key'
                      rule: self.all(key, type(dyn(self)[key]) == string)
                  issuer:
                    description: The token's `iss`, an https URL. The gateway finds
                      the keys through its discovery document.
                    maxLength: 1024
                    pattern: ^$|^(https://[^/\s?#]+|http://(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?)(/[^\s?#]*)?$
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: set issuer and audience
                  rule: '!(has(self.issuer) && size(self.issuer) > 0) && !(has(self.audience)
                    && size(self.audience) > 0) && !(has(self.claims) && size(self.claims)
                    > 0) || (has(self.issuer) && size(self.issuer) > 0) && (has(self.audience)
                    && size(self.audience) > 0)'
                - message: 'a field is null or unknown: give it a value, or remove
                    it. oidc has issuer, audience, claims'
                  rule: 'size(dyn(self)) == (has(self.issuer) ? 1 : 0) + (has(self.audience)
                    ? 1 : 0) + (has(self.claims) ? 1 : 0)'
              profile:
                description: The McpProfile whose gateway it uses.
                maxLength: 63
                pattern: ^$|^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              serviceAccount:
                description: It proves itself with a projected token of this ServiceAccount,
                  for the audience in `status.audience`.
                maxLength: 253
                pattern: ^$|^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
            required:
            - access
            type: object
            x-kubernetes-validations:
            - fieldPath: .oidc
              message: set serviceAccount or oidc, not both
              rule: '!((has(self.serviceAccount) && size(self.serviceAccount) > 0)
                && (has(self.oidc) && has(self.oidc.issuer) && size(self.oidc.issuer)
                > 0))'
          status:
            default:
              observedGeneration: -1
            description: What the operator has found.
            properties:
              audience:
                description: The audience that its token must be issued for.
                type: string
              authentication:
                description: 'How it proves itself: `Token`, `ServiceAccount` or `OIDC`.'
                type: string
              conditions:
                description: The resource's state, one aspect each.
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                    message:
                      description: Why, and what to do about it.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that it speaks of.
                      type: integer
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  type: object
                type: array
              earlierHeals:
                description: Hashes of the 20 such values before it, so that going
                  back to one doesn't repeat it.
                items:
                  type: string
                type: array
              handledBareHeal:
                description: Marks a heal without a token as handled, until its annotation
                  has been removed.
                type: string
              lastHandledHeal:
                description: The last `<mode>@<token>` value of the heal annotation
                  that was handled.
                type: string
              notifiedRevision:
                description: A hash of its Secret, as the workloads with `restart-on-change`
                  were last restarted for it.
                type: string
              observedGeneration:
                description: The generation of the spec that this status speaks of.
                type: integer
              profile:
                description: The McpProfile whose gateway it uses.
                type: string
              reconnectedAt:
                description: When the heal mode `reconnect` was last given.
                type: string
              secretName:
                description: The Secret for its pod's `envFrom`.
                type: string
              url:
                description: Where it reaches the gateway.
                type: string
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: mcp-operator/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: mcpprofiles.mcp-operator.dev
spec:
  group: mcp-operator.dev
  names:
    kind: McpProfile
    listKind: McpProfileList
    plural: mcpprofiles
    shortNames:
    - mcpprof
    singular: mcpprofile
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.counts.servers
      name: Servers
      type: integer
    - jsonPath: .status.counts.ready
      name: Healthy
      type: integer
    - jsonPath: .status.counts.tools
      name: Tools
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Drifted")].status
      name: Drifted
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.gateway.url
      name: Gateway
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One set of MCP servers for one kind of agent, and the owner of
          its rendered files and its gateway.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: The files to render, and the gateway.
            properties:
              driftPolicy:
                description: '`Overwrite` heals drift at once, keeping the backup
                  and posting an Event.'
                enum:
                - Report
                - Overwrite
                - ""
                type: string
              formats:
                description: The clients to render a file for.
                items:
                  enum:
                  - dsh
                  - claude
                  - cursor
                  - vscode
                  - codex
                  - gemini
                  - opencode
                  type: string
                maxItems: 7
                type: array
              gateway:
                default: {}
                description: The gateway that holds the profile's connections.
                properties:
                  externalUrl:
                    description: Where callers outside the cluster reach it, without
                      `/mcp`. OAuth clients are told this address.
                    maxLength: 1024
                    pattern: ^$|^https?://[^/\s?#@]+(/[^\s?#]*)?$
                    type: string
                  podTemplate:
                    description: Merged into the gateway's pod.
                    properties:
                      metadata:
                        description: Labels and annotations for the pod.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      spec:
                        description: Any part of a pod's spec.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  replicas:
                    default: 1
                    description: How many gateway pods run. Any of them serves any
                      agent. `kubectl scale` and autoscalers set it.
                    maximum: 32
                    minimum: 1
                    type: integer
                  tokenGracePeriod:
                    description: How long the old token works after `rotate-token`,
                      such as `90m` or `0s`.
                    pattern: ^$|^([0-9]{1,6}[hms]){1,3}$
                    type: string
                type: object
              handWritten:
                description: A `cordis.patch.yml` that people maintain. It is read
                  and never written.
                properties:
                  configMapKeyRef:
                    description: The ConfigMap key that holds it.
                    properties:
                      key:
                        description: The key in it.
                        maxLength: 253
                        pattern: ^$|^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        description: The object's name, in the same namespace.
                        maxLength: 253
                        pattern: ^$|^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: set name and key
                      rule: '!(has(self.name) && size(self.name) > 0) && !(has(self.key)
                        && size(self.key) > 0) || (has(self.name) && size(self.name)
                        > 0) && (has(self.key) && size(self.key) > 0)'
                type: object
              overrides:
                description: Changes to hand-written rows, made without touching their
                  file.
                items:
                  properties:
                    config:
                      description: Merged into the row's config. `serverName` and
                        `transport` can't be overridden.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    enabled:
                      description: Turns the row on or off.
                      type: boolean
                    id:
                      description: The id of a hand-written row.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - id
                  type: object
                maxItems: 128
                type: array
              rows:
                description: '`Aggregate` renders one row, `gateway`, for clients
                  that never reload their file. So does `Search`, whose row lists
                  only `find_tools` and `call_tool`.'
                enum:
                - PerServer
                - Aggregate
                - Search
                - ""
                type: string
              sharedToken:
                description: Whether the token in `<profile>-mcp-env` opens the gateway,
                  with access to everything. False leaves McpAgents.
                type: boolean
              toolNames:
                description: How tools are named where one row has all servers.
                properties:
                  maxLength:
                    description: A longer name is shortened, and ends in a hash. Lower
                      it for a client that adds a prefix of its own.
                    maximum: 128
                    minimum: 32
                    type: integer
                  prefix:
                    description: '`OnConflict` leaves out `<serverName>__` where only
                      one server has a tool of that name.'
                    enum:
                    - Always
                    - OnConflict
                    - ""
                    type: string
                type: object
            type: object
            x-kubernetes-validations:
            - fieldPath: .overrides
              message: 'duplicate id: merge its overrides into one'
              rule: '!has(self.overrides) || self.overrides.all(a, self.overrides.exists_one(b,
                a.id == b.id))'
          status:
            default:
              observedGeneration: -1
            description: What the operator has found.
            properties:
              conditions:
                description: The resource's state, one aspect each.
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                    message:
                      description: Why, and what to do about it.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that it speaks of.
                      type: integer
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  type: object
                type: array
              counts:
                description: The profile's servers, counted.
                properties:
                  enabled:
                    description: Those that are enabled.
                    type: integer
                  ready:
                    description: Those that are Ready.
                    type: integer
                  servers:
                    description: The McpServers that name this profile.
                    type: integer
                  tools:
                    description: The tools that they give agents.
                    type: integer
                required:
                - servers
                - enabled
                - ready
                - tools
                type: object
              drift:
                description: The verdict on the files.
                properties:
                  actual:
                    description: The hash that it has.
                    type: string
                  expected:
                    description: The hash that the file claims.
                    type: string
                  file:
                    description: The file that it was found in.
                    type: string
                  reason:
                    description: What was found.
                    enum:
                    - absent
                    - missing-file
                    - foreign-file
                    - no-rev
                    - content-changed
                    - ok
                    type: string
                required:
                - reason
                type: object
              earlierHeals:
                description: Hashes of the 20 such values before it, so that going
                  back to one doesn't repeat it.
                items:
                  type: string
                type: array
              externalRows:
                description: The MCP rows of the hand-written file, masked.
                items:
                  properties:
                    command:
                      description: Its command.
                      type: string
                    enabled:
                      description: Whether it is enabled, with any override applied.
                      type: boolean
                    endpoint:
                      description: Its URL, masked to the scheme and host.
                      type: string
                    envKeys:
                      description: The names of its variables.
                      items:
                        type: string
                      type: array
                    headerKeys:
                      description: The names of its headers.
                      items:
                        type: string
                      type: array
                    id:
                      description: The row's id.
                      type: string
                    overridden:
                      description: Whether an override changes its config.
                      type: boolean
                    problem:
                      description: Why its override isn't applied, such as `row-vanished`
                        or `row-not-editable`.
                      type: string
                    serverName:
                      description: Its serverName.
                      type: string
                    transport:
                      description: Its transport.
                      type: string
                  required:
                  - id
                  type: object
                type: array
              filesWithRows:
                description: The files that rows were written to. One of these that
                  goes missing is drift.
                items:
                  type: string
                type: array
              gateway:
                description: The profile's gateway.
                properties:
                  replicas:
                    description: How many pods it has.
                    type: integer
                  selector:
                    description: The label selector of its pods, for an autoscaler.
                    type: string
                  url:
                    description: Where agents reach the gateway.
                    type: string
                required:
                - url
                type: object
              handledBareHeal:
                description: Marks a heal without a token as handled, until its annotation
                  has been removed.
                type: string
              lastHandledHeal:
                description: The last `<mode>@<token>` value of the heal annotation
                  that was handled.
                type: string
              notifiedRevision:
                description: A hash of the files and the agents' environment, as agent
                  pods were last notified of them.
                type: string
              observedGeneration:
                description: The generation of the spec that this status speaks of.
                type: integer
              reconnectedAt:
                description: When the heal mode `reconnect` was last given.
                type: string
              revision:
                description: A hash of the files as they were last written.
                type: string
            type: object
            x-kubernetes-map-type: atomic
        type: object
        x-kubernetes-validations:
        - message: 'a profile''s name is also a label value: use 63 characters at
            most'
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.gateway.selector
        specReplicasPath: .spec.gateway.replicas
        statusReplicasPath: .status.gateway.replicas
      status: {}
---
# Source: mcp-operator/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: mcpservers.mcp-operator.dev
spec:
  group: mcp-operator.dev
  names:
    kind: McpServer
    listKind: McpServerList
    plural: mcpservers
    shortNames:
    - mcpsrv
    singular: mcpserver
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.toolCount
      name: Tools
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Drifted")].status
      name: Drifted
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.profiles
      name: Profiles
      priority: 1
      type: string
    - jsonPath: .status.protocolVersion
      name: Protocol
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'An MCP server: the operator keeps a connection to it and renders
          its row into its profiles'' files.'
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The server, and how to reach it.
            properties:
              args:
                description: Its arguments, which are never split. They may hold `${cred:SECRET/KEY}`
                  and `${env:NAME}`.
                items:
                  maxLength: 32768
                  pattern: ^[^\x00]*$
                  type: string
                maxItems: 256
                type: array
              command:
                description: The executable of a stdio server. The default is the
                  entrypoint of `image`, with `args` in place of its `Cmd`.
                maxLength: 4096
                pattern: ^$|^[^\x00]*$
                type: string
              cwd:
                description: Its working directory.
                maxLength: 4096
                pattern: ^$|^[^\x00]*$
                type: string
              enabled:
                description: False stops the server and removes its tools. The configuration
                  stays.
                type: boolean
              env:
                additionalProperties:
                  maxLength: 32768
                  pattern: ^[^\x00]*$
                  type: string
                description: Its environment. A value may be, or hold, a reference.
                maxProperties: 256
                type: object
              envFrom:
                description: Secrets and ConfigMaps to add to the environment, as
                  on a container. `env:NAME` reads from them.
                items:
                  properties:
                    configMapRef:
                      description: Every key of a ConfigMap.
                      properties:
                        name:
                          description: The object's name, in the same namespace.
                          maxLength: 253
                          pattern: ^$|^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        optional:
                          description: Whether it may be missing.
                          type: boolean
                      type: object
                      x-kubernetes-validations:
                      - message: set name
                        rule: '!(has(self.name) && size(self.name) > 0) || (has(self.name)
                          && size(self.name) > 0)'
                    prefix:
                      description: Put in front of each key.
                      maxLength: 253
                      pattern: ^$|^[^=\x00]*$
                      type: string
                    secretRef:
                      description: Every key of a Secret.
                      properties:
                        name:
                          description: The object's name, in the same namespace.
                          maxLength: 253
                          pattern: ^$|^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        optional:
                          description: Whether it may be missing.
                          type: boolean
                      type: object
                      x-kubernetes-validations:
                      - message: set name
                        rule: '!(has(self.name) && size(self.name) > 0) || (has(self.name)
                          && size(self.name) > 0)'
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of configMapRef and secretRef
                    rule: (has(self.configMapRef) && has(self.configMapRef.name) &&
                      size(self.configMapRef.name) > 0) != (has(self.secretRef) &&
                      has(self.secretRef.name) && size(self.secretRef.name) > 0)
                maxItems: 32
                type: array
              failOnStartupError:
                description: True stalls after a failed first connection, with no
                  retry.
                type: boolean
              headers:
                additionalProperties:
                  maxLength: 8192
                  pattern: ^[^\r\n\x00]*[\r\n]*$
                  type: string
                description: Sent with each request to an HTTP server. A value may
                  be, or hold, a reference.
                maxProperties: 64
                type: object
              idleTimeout:
                description: Stops a stdio or hosted server that has had no call for
                  this long, such as `90s` or `1h30m`. A call starts it again. Unset
                  is never.
                maxLength: 32
                pattern: ^$|^([0-9]{1,6}[hms])*[1-9][0-9]{0,5}[hms](0[ms])*$
                type: string
              image:
                description: The image that a stdio server runs in, or with `port`,
                  an HTTP server to host.
                maxLength: 512
                pattern: ^$|^\S*$
                type: string
              maxSessions:
                description: The most processes that `PerClient` starts. It does not
                  limit HTTP sessions.
                maximum: 1024
                minimum: 1
                type: integer
              oauth:
                description: Client credentials, or a person's login. The token is
                  renewed before it expires.
                properties:
                  audience:
                    description: The `audience` to ask a token for, at providers that
                      want one.
                    maxLength: 4096
                    pattern: ^$|^[^\x00]*$
                    type: string
                  clientId:
                    description: The client's id. Without one, `Login` registers a
                      client.
                    maxLength: 32768
                    pattern: ^$|^[^\x00]*$
                    type: string
                  clientSecret:
                    description: The client's secret, best as a reference.
                    maxLength: 32768
                    pattern: ^$|^[^\x00]*$
                    type: string
                  flow:
                    description: With `Login`, a person signs in once with `kubectl
                      mcp login`, and every other field is optional.
                    enum:
                    - ClientCredentials
                    - Login
                    - ""
                    type: string
                  resource:
                    description: The `resource` to ask a token for, where that is
                      not the server's URL.
                    maxLength: 4096
                    pattern: ^$|^[^\x00]*$
                    type: string
                  scopes:
                    description: The scopes to ask for. Without any, `Login` asks
                      for those that the server suggests.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 64
                    type: array
                  tokenUrl:
                    description: The token endpoint. `Login` discovers it, and refuses
                      any other than this one.
                    maxLength: 32768
                    pattern: ^$|^[^\x00]*$
                    type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .tokenUrl
                  message: 'client credentials need tokenUrl: set it, or set flow:
                    Login'
                  rule: (has(self.flow) && self.flow == 'Login') || (has(self.tokenUrl)
                    && size(self.tokenUrl) > 0) || !((has(self.flow) && size(self.flow)
                    > 0) || (has(self.tokenUrl) && size(self.tokenUrl) > 0) || (has(self.clientId)
                    && size(self.clientId) > 0) || (has(self.clientSecret) && size(self.clientSecret)
                    > 0) || (has(self.scopes) && size(self.scopes) > 0) || (has(self.resource)
                    && size(self.resource) > 0) || (has(self.audience) && size(self.audience)
                    > 0))
                - fieldPath: .clientId
                  message: 'client credentials need clientId: set it, or set flow:
                    Login'
                  rule: (has(self.flow) && self.flow == 'Login') || (has(self.clientId)
                    && size(self.clientId) > 0) || !((has(self.flow) && size(self.flow)
                    > 0) || (has(self.tokenUrl) && size(self.tokenUrl) > 0) || (has(self.clientId)
                    && size(self.clientId) > 0) || (has(self.clientSecret) && size(self.clientSecret)
                    > 0) || (has(self.scopes) && size(self.scopes) > 0) || (has(self.resource)
                    && size(self.resource) > 0) || (has(self.audience) && size(self.audience)
                    > 0))
                - fieldPath: .clientSecret
                  message: 'client credentials need clientSecret: set it, or set flow:
                    Login'
                  rule: (has(self.flow) && self.flow == 'Login') || (has(self.clientSecret)
                    && size(self.clientSecret) > 0) || !((has(self.flow) && size(self.flow)
                    > 0) || (has(self.tokenUrl) && size(self.tokenUrl) > 0) || (has(self.clientId)
                    && size(self.clientId) > 0) || (has(self.clientSecret) && size(self.clientSecret)
                    > 0) || (has(self.scopes) && size(self.scopes) > 0) || (has(self.resource)
                    && size(self.resource) > 0) || (has(self.audience) && size(self.audience)
                    > 0))
                - fieldPath: .tokenUrl
                  message: tokenUrl must start with http:// or https://, or be a reference
                    such as cred:SECRET/KEY
                  rule: '!(has(self.tokenUrl) && size(self.tokenUrl) > 0) || self.tokenUrl.matches(r''^((?i:https?)://[^/\s]|cred:|env:|\$\{cred:|\$\{env:)'')'
                - fieldPath: .clientSecret
                  message: 'clientSecret needs clientId: set both, or neither for
                    a client that is registered at login'
                  rule: '!(has(self.flow) && self.flow == ''Login'') || !(has(self.clientSecret)
                    && size(self.clientSecret) > 0) || (has(self.clientId) && size(self.clientId)
                    > 0)'
              path:
                description: The path of the hosted HTTP server.
                maxLength: 1024
                pattern: ^$|^/\S*$
                type: string
              podTemplate:
                description: Merged into the generated pod. The operator's labels,
                  token and bridge win.
                properties:
                  metadata:
                    description: Labels and annotations for the pod.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  spec:
                    description: Any part of a pod's spec.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              port:
                description: The port that the hosted HTTP server listens on.
                maximum: 65535
                minimum: 1
                type: integer
              profiles:
                description: The McpProfiles that it belongs to.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 32
                type: array
              prompts:
                description: Which prompts agents get, by name.
                properties:
                  allow:
                    description: Globs of those that agents may see and use. Unset
                      allows all.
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
                type: object
              protocolVersion:
                description: The only MCP version to speak to the server. By default
                  it is negotiated.
                enum:
                - "2024-11-05"
                - "2025-03-26"
                - "2025-06-18"
                - "2025-11-25"
                - "2026-07-28"
                - ""
                type: string
              reconnectEnabled:
                description: Whether a lost connection is tried again.
                type: boolean
              reconnectMaxAttempts:
                description: Tries in a row, 0.5 s to 30 s apart, before `GaveUp`.
                  30 s of uptime refills the budget.
                maximum: 1000000
                minimum: 1
                type: integer
              resources:
                description: Which resources agents get, by URI.
                properties:
                  allow:
                    description: Globs of those that agents may see and use. Unset
                      allows all.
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
                type: object
              runIn:
                description: '`Agent` puts the real command or URL in the row, for
                  the agent to open itself. Nothing is started or probed.'
                enum:
                - Cluster
                - Agent
                - ""
                type: string
              serverName:
                description: Agents see `mcp__<serverName>__<tool>`. Unique within
                  a profile. The default is `metadata.name`.
                pattern: ^$|^[A-Za-z0-9_-]{1,32}$
                type: string
              serverRef:
                description: A server that another namespace shares with this one,
                  in place of a `command`, `url` or `image`.
                properties:
                  name:
                    description: The McpServer's name there.
                    maxLength: 253
                    pattern: ^$|^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: The namespace that shares the server.
                    maxLength: 63
                    pattern: ^$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set namespace and name
                  rule: '!(has(self.__namespace__) && size(self.__namespace__) > 0)
                    && !(has(self.name) && size(self.name) > 0) || (has(self.__namespace__)
                    && size(self.__namespace__) > 0) && (has(self.name) && size(self.name)
                    > 0)'
              sessions:
                description: '`Shared` is one process or HTTP session for all clients,
                  and `PerClient` one for each client session. The default is `Shared`
                  for stdio, and `PerClient` for an HTTP server that keeps sessions.'
                enum:
                - Shared
                - PerClient
                - ""
                type: string
              share:
                description: Which other namespaces may use it through a `serverRef`,
                  and for what. Rules add up.
                items:
                  properties:
                    limits:
                      description: Counted for each namespace. Where several rules
                        apply to one, the lowest limit holds.
                      nullable: true
                      properties:
                        callsPerMinute:
                          description: The most calls in a minute, on each gateway
                            replica.
                          maximum: 100000000
                          minimum: 1
                          type: integer
                        openCalls:
                          description: The most calls at once, on each gateway replica.
                          maximum: 1000000
                          minimum: 1
                          type: integer
                      type: object
                    namespaces:
                      description: Globs of the namespaces that it applies to. A rule
                        with nothing else grants all of the server.
                      items:
                        maxLength: 256
                        pattern: ^[-a-z0-9*?!\[\]]+$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    prompts:
                      description: Globs of the prompts that it grants.
                      items:
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 256
                      minItems: 1
                      nullable: true
                      type: array
                    readOnly:
                      description: Grants only tools whose `readOnlyHint` is true.
                      nullable: true
                      type: boolean
                    resources:
                      description: Globs of the resource URIs that it grants.
                      items:
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 256
                      minItems: 1
                      nullable: true
                      type: array
                    tools:
                      description: Globs of the tools that it grants, by the server's
                        own names.
                      items:
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 256
                      minItems: 1
                      nullable: true
                      type: array
                    when:
                      description: CEL over `args`, `tool`, `server` and `claims`.
                        It grants a tool call only if the value is `true`.
                      maxLength: 4096
                      minLength: 1
                      nullable: true
                      type: string
                  required:
                  - namespaces
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - message: 'a field is null or unknown: give it a value, or remove
                      it. A rule has tools, resources, prompts, readOnly, when, namespaces,
                      limits'
                    rule: 'size(dyn(self)) == (has(self.tools) ? 1 : 0) + (has(self.resources)
                      ? 1 : 0) + (has(self.prompts) ? 1 : 0) + (has(self.readOnly)
                      ? 1 : 0) + (has(self.when) ? 1 : 0) + (has(self.namespaces)
                      ? 1 : 0) + (has(self.limits) ? 1 : 0)'
                maxItems: 64
                type: array
              startupTimeoutMs:
                description: How long the handshake and first tool list may take.
                  The default is 120000 for stdio, else 20000.
                maximum: 86400000
                minimum: 1
                type: integer
              tlsCa:
                description: The server's CA, from a ConfigMap or a Secret.
                properties:
                  configMapKeyRef:
                    description: PEM certificates in a ConfigMap.
                    properties:
                      key:
                        description: The key in it.
                        maxLength: 253
                        pattern: ^$|^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        description: The object's name, in the same namespace.
                        maxLength: 253
                        pattern: ^$|^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: set name and key
                      rule: '!(has(self.name) && size(self.name) > 0) && !(has(self.key)
                        && size(self.key) > 0) || (has(self.name) && size(self.name)
                        > 0) && (has(self.key) && size(self.key) > 0)'
                  secretKeyRef:
                    description: PEM certificates in a Secret.
                    properties:
                      key:
                        description: The key in it.
                        maxLength: 253
                        pattern: ^$|^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        description: The object's name, in the same namespace.
                        maxLength: 253
                        pattern: ^$|^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: set name and key
                      rule: '!(has(self.name) && size(self.name) > 0) && !(has(self.key)
                        && size(self.key) > 0) || (has(self.name) && size(self.name)
                        > 0) && (has(self.key) && size(self.key) > 0)'
                type: object
                x-kubernetes-validations:
                - message: set configMapKeyRef or secretKeyRef, not both
                  rule: '!((has(self.configMapKeyRef) && has(self.configMapKeyRef.name)
                    && size(self.configMapKeyRef.name) > 0) && (has(self.secretKeyRef)
                    && has(self.secretKeyRef.name) && size(self.secretKeyRef.name)
                    > 0))'
              tlsCaFile:
                description: The path of a PEM file with the server's CA. Local runner
                  only.
                maxLength: 4096
                pattern: ^$|^[^\x00]*$
                type: string
              tlsInsecure:
                description: Skips certificate verification, for this server only.
                type: boolean
              toolCallTimeoutMs:
                description: How long a tool call may take.
                maximum: 86400000
                minimum: 1
                type: integer
              tools:
                description: Which tools agents get, and what happens when they change.
                properties:
                  allow:
                    description: Globs of the tools that agents may see and call.
                      Unset allows all.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 256
                    type: array
                  approved:
                    additionalProperties:
                      pattern: ^sha256:[0-9a-f]{64}$
                      type: string
                    description: The approved digest of each tool, as `kubectl mcp
                      tools NAME --pin` prints them.
                    maxProperties: 1000
                    type: object
                  deny:
                    description: Globs of the tools that they may not. Deny wins.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 256
                    type: array
                  onChange:
                    description: 'When a tool''s definition changes: `Accept` it,
                      `Report` it, or also `Withhold` it from agents until it is approved.
                      The default is `Accept`, or `Withhold` when `approved` is set.'
                    enum:
                    - Accept
                    - Report
                    - Withhold
                    - ""
                    type: string
                  overrides:
                    additionalProperties:
                      properties:
                        description:
                          description: The description that agents see.
                          maxLength: 4096
                          type: string
                        name:
                          description: The name that agents see.
                          maxLength: 64
                          pattern: ^$|^[A-Za-z0-9_-]+$
                          type: string
                      type: object
                    description: Another `name` or `description` for a tool, by the
                      server's own name for it. The other fields here, and access
                      rules, go on using the server's own names.
                    maxProperties: 128
                    type: object
                type: object
                x-kubernetes-validations:
                - fieldPath: .overrides
                  message: 'two tools are given the same name: change one'
                  rule: '!has(self.overrides) || self.overrides.all(a, !has(self.overrides[a].name)
                    || self.overrides[a].name == '''' || self.overrides.exists_one(b,
                    has(self.overrides[b].name) && self.overrides[b].name == self.overrides[a].name))'
              transport:
                description: The default is `streamable-http` with a `url` or a `port`,
                  else `stdio`. `sse` is for old servers.
                enum:
                - stdio
                - streamable-http
                - sse
                - ""
                type: string
              updateStrategy:
                description: '`Auto` proves a changed pod beside the old one where
                  it can, and restarts a changed process in place. `Verified` proves
                  both beside the old version. `Recreate` never runs two versions.'
                enum:
                - Auto
                - Verified
                - Recreate
                - ""
                type: string
              url:
                description: The address of a remote server. It may be, or hold, a
                  reference.
                maxLength: 32768
                pattern: ^$|^[^\x00]*$
                type: string
            type: object
            x-kubernetes-validations:
            - message: set command or image (a stdio server), url (a remote server),
                or image with port (an HTTP server to host), or serverRef (a server
                that another namespace shares)
              rule: (has(self.command) && size(self.command) > 0) || (has(self.url)
                && size(self.url) > 0) || (has(self.image) && size(self.image) > 0)
                || (has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name)
                > 0)
            - fieldPath: .url
              message: 'url names a remote server, so it can''t be set with command
                or image: remove one side'
              rule: '!((has(self.url) && size(self.url) > 0) && ((has(self.command)
                && size(self.command) > 0) || (has(self.image) && size(self.image)
                > 0)))'
            - fieldPath: .url
              message: url must start with http:// or https://, or be a reference
                such as cred:SECRET/KEY
              rule: '!(has(self.url) && size(self.url) > 0) || self.url.matches(r''^((?i:https?)://[^/\s]|cred:|env:|\$\{cred:|\$\{env:)'')'
            - fieldPath: .transport
              message: 'transport is stdio without a url or a port, else streamable-http
                or sse: correct it or leave it out'
              rule: '!(has(self.transport) && size(self.transport) > 0) || (self.transport
                == ''stdio'') == (((has(self.command) && size(self.command) > 0) ||
                (has(self.image) && size(self.image) > 0)) && !has(self.port))'
            - fieldPath: .port
              message: 'port needs image: set the image to host, or put the port in
                url'
              rule: '!has(self.port) || (has(self.image) && size(self.image) > 0)'
            - fieldPath: .args
              message: 'args needs command or image: a remote server takes none'
              rule: '!(has(self.args) && size(self.args) > 0) || (has(self.command)
                && size(self.command) > 0) || (has(self.image) && size(self.image)
                > 0)'
            - fieldPath: .env
              message: 'env needs command or image: for a remote server, use headers'
              rule: '!(has(self.env) && size(self.env) > 0) || (has(self.command)
                && size(self.command) > 0) || (has(self.image) && size(self.image)
                > 0)'
            - fieldPath: .cwd
              message: 'cwd needs command or image: a remote server has none'
              rule: '!(has(self.cwd) && size(self.cwd) > 0) || (has(self.command)
                && size(self.command) > 0) || (has(self.image) && size(self.image)
                > 0)'
            - fieldPath: .podTemplate
              message: 'podTemplate needs command or image: a remote server has no
                pod'
              rule: '!(has(self.podTemplate) && (has(self.podTemplate.metadata) ||
                has(self.podTemplate.spec))) || (has(self.command) && size(self.command)
                > 0) || (has(self.image) && size(self.image) > 0)'
            - fieldPath: .updateStrategy
              message: 'updateStrategy needs command or image: the operator doesn''t
                run a remote server'
              rule: '!((has(self.updateStrategy) && size(self.updateStrategy) > 0)
                && self.updateStrategy != ''Auto'') || (has(self.command) && size(self.command)
                > 0) || (has(self.image) && size(self.image) > 0)'
            - fieldPath: .idleTimeout
              message: 'idleTimeout needs command or image: the operator doesn''t
                run a remote server'
              rule: '!(has(self.idleTimeout) && size(self.idleTimeout) > 0) || (has(self.command)
                && size(self.command) > 0) || (has(self.image) && size(self.image)
                > 0)'
            - fieldPath: .headers
              message: 'headers needs url or port: for a stdio server, use env'
              rule: '!(has(self.headers) && size(self.headers) > 0) || (has(self.url)
                && size(self.url) > 0) || has(self.port)'
            - fieldPath: .oauth
              message: 'oauth needs url or port: for a stdio server, use env'
              rule: '!((has(self.oauth) && has(self.oauth.tokenUrl) && size(self.oauth.tokenUrl)
                > 0) || (has(self.oauth) && has(self.oauth.flow) && self.oauth.flow
                == ''Login'')) || (has(self.url) && size(self.url) > 0) || has(self.port)'
            - fieldPath: .oauth
              message: 'flow: Login is for a remote server: set url, or use client
                credentials'
              rule: '!(has(self.oauth) && has(self.oauth.flow) && self.oauth.flow
                == ''Login'') || (has(self.url) && size(self.url) > 0)'
            - fieldPath: .protocolVersion
              message: 'protocolVersion 2026-07-28 has no sse transport: choose an
                earlier version, or streamable-http'
              rule: '!(has(self.transport) && self.transport == ''sse'' && has(self.protocolVersion)
                && self.protocolVersion == ''2026-07-28'')'
            - fieldPath: .image
              message: 'image can''t be used with runIn: Agent, where the agent opens
                the server itself: remove one of the two'
              rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.image)
                && size(self.image) > 0))'
            - fieldPath: .oauth
              message: 'oauth can''t be used with runIn: Agent, where the agent opens
                the server itself: remove one of the two'
              rule: '!((has(self.runIn) && self.runIn == ''Agent'') && ((has(self.oauth)
                && has(self.oauth.tokenUrl) && size(self.oauth.tokenUrl) > 0) || (has(self.oauth)
                && has(self.oauth.flow) && self.oauth.flow == ''Login'')))'
            - fieldPath: .tlsInsecure
              message: 'tlsInsecure can''t be used with runIn: Agent, where the agent
                opens the server itself: remove one of the two'
              rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.tlsInsecure)
                && self.tlsInsecure))'
            - fieldPath: .tlsCaFile
              message: 'tlsCaFile can''t be used with runIn: Agent, where the agent
                opens the server itself: remove one of the two'
              rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.tlsCaFile)
                && size(self.tlsCaFile) > 0))'
            - fieldPath: .tlsCa
              message: 'tlsCa can''t be used with runIn: Agent, where the agent opens
                the server itself: remove one of the two'
              rule: '!((has(self.runIn) && self.runIn == ''Agent'') && ((has(self.tlsCa)
                && has(self.tlsCa.configMapKeyRef) && has(self.tlsCa.configMapKeyRef.name)
                && size(self.tlsCa.configMapKeyRef.name) > 0) || (has(self.tlsCa)
                && has(self.tlsCa.secretKeyRef) && has(self.tlsCa.secretKeyRef.name)
                && size(self.tlsCa.secretKeyRef.name) > 0)))'
            - fieldPath: .envFrom
              message: 'envFrom can''t be used with runIn: Agent, where the agent
                opens the server itself: remove one of the two'
              rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.envFrom)
                && size(self.envFrom) > 0))'
            - fieldPath: .podTemplate
              message: 'podTemplate can''t be used with runIn: Agent, where the agent
                opens the server itself: remove one of the two'
              rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.podTemplate)
                && (has(self.podTemplate.metadata) || has(self.podTemplate.spec))))'
            - fieldPath: .sessions
              message: 'sessions can''t be used with runIn: Agent, where the agent
                opens the server itself: remove one of the two'
              rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.sessions)
                && self.sessions == ''PerClient''))'
            - fieldPath: .protocolVersion
              message: 'protocolVersion can''t be used with runIn: Agent, where the
                agent opens the server itself: remove one of the two'
              rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.protocolVersion)
                && size(self.protocolVersion) > 0))'
            - fieldPath: .tools
              message: 'tools can''t be used with runIn: Agent, where the agent opens
                the server itself: remove one of the two'
              rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.tools)
                && ((has(self.tools) && has(self.tools.allow) && size(self.tools.allow)
                > 0) || (has(self.tools) && has(self.tools.deny) && size(self.tools.deny)
                > 0) || (has(self.tools) && has(self.tools.approved) && size(self.tools.approved)
                > 0) || (has(self.tools) && has(self.tools.overrides) && size(self.tools.overrides)
                > 0) || (has(self.tools) && has(self.tools.onChange) && size(self.tools.onChange)
                > 0) && self.tools.onChange != ''Accept'')))'
            - fieldPath: .resources
              message: 'resources can''t be used with runIn: Agent, where the agent
                opens the server itself: remove one of the two'
              rule: '!((has(self.runIn) && self.runIn == ''Agent'') && ((has(self.resources)
                && has(self.resources.allow) && size(self.resources.allow) > 0) ||
                (has(self.resources) && has(self.resources.deny) && size(self.resources.deny)
                > 0)))'
            - fieldPath: .prompts
              message: 'prompts can''t be used with runIn: Agent, where the agent
                opens the server itself: remove one of the two'
              rule: '!((has(self.runIn) && self.runIn == ''Agent'') && ((has(self.prompts)
                && has(self.prompts.allow) && size(self.prompts.allow) > 0) || (has(self.prompts)
                && has(self.prompts.deny) && size(self.prompts.deny) > 0)))'
            - fieldPath: .updateStrategy
              message: 'updateStrategy can''t be used with runIn: Agent, where the
                agent opens the server itself: remove one of the two'
              rule: '!((has(self.runIn) && self.runIn == ''Agent'') && ((has(self.updateStrategy)
                && size(self.updateStrategy) > 0) && self.updateStrategy != ''Auto''))'
            - fieldPath: .idleTimeout
              message: 'idleTimeout can''t be used with runIn: Agent, where the agent
                opens the server itself: remove one of the two'
              rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.idleTimeout)
                && size(self.idleTimeout) > 0))'
            - fieldPath: .serverRef
              message: 'serverRef can''t be used with runIn: Agent, where the agent
                opens the server itself: remove one of the two'
              rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.serverRef)
                && has(self.serverRef.name) && size(self.serverRef.name) > 0))'
            - fieldPath: .share
              message: 'share can''t be used with runIn: Agent, where the agent opens
                the server itself: remove one of the two'
              rule: '!((has(self.runIn) && self.runIn == ''Agent'') && (has(self.share)
                && size(self.share) > 0))'
            - fieldPath: .share
              message: 'share can''t be used with serverRef, as only a server''s owner
                may share it: remove one of the two'
              rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name)
                > 0) && (has(self.share) && size(self.share) > 0))'
            - fieldPath: .command
              message: 'command can''t be used with serverRef, where the owner decides
                how the server is reached: remove one of the two'
              rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name)
                > 0) && (has(self.command) && size(self.command) > 0))'
            - fieldPath: .url
              message: 'url can''t be used with serverRef, where the owner decides
                how the server is reached: remove one of the two'
              rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name)
                > 0) && (has(self.url) && size(self.url) > 0))'
            - fieldPath: .image
              message: 'image can''t be used with serverRef, where the owner decides
                how the server is reached: remove one of the two'
              rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name)
                > 0) && (has(self.image) && size(self.image) > 0))'
            - fieldPath: .transport
              message: 'transport can''t be used with serverRef, where the owner decides
                how the server is reached: remove one of the two'
              rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name)
                > 0) && (has(self.transport) && size(self.transport) > 0))'
            - fieldPath: .sessions
              message: 'sessions can''t be used with serverRef, where the owner decides
                how the server is reached: remove one of the two'
              rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name)
                > 0) && (has(self.sessions) && size(self.sessions) > 0))'
            - fieldPath: .protocolVersion
              message: 'protocolVersion can''t be used with serverRef, where the owner
                decides how the server is reached: remove one of the two'
              rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name)
                > 0) && (has(self.protocolVersion) && size(self.protocolVersion) >
                0))'
            - fieldPath: .envFrom
              message: 'envFrom can''t be used with serverRef, where the owner decides
                how the server is reached: remove one of the two'
              rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name)
                > 0) && (has(self.envFrom) && size(self.envFrom) > 0))'
            - fieldPath: .tlsInsecure
              message: 'tlsInsecure can''t be used with serverRef, where the owner
                decides how the server is reached: remove one of the two'
              rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name)
                > 0) && (has(self.tlsInsecure) && self.tlsInsecure))'
            - fieldPath: .tlsCaFile
              message: 'tlsCaFile can''t be used with serverRef, where the owner decides
                how the server is reached: remove one of the two'
              rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name)
                > 0) && (has(self.tlsCaFile) && size(self.tlsCaFile) > 0))'
            - fieldPath: .tlsCa
              message: 'tlsCa can''t be used with serverRef, where the owner decides
                how the server is reached: remove one of the two'
              rule: '!((has(self.serverRef) && has(self.serverRef.name) && size(self.serverRef.name)
                > 0) && ((has(self.tlsCa) && has(self.tlsCa.configMapKeyRef) && has(self.tlsCa.configMapKeyRef.name)
                && size(self.tlsCa.configMapKeyRef.name) > 0) || (has(self.tlsCa)
                && has(self.tlsCa.secretKeyRef) && has(self.tlsCa.secretKeyRef.name)
                && size(self.tlsCa.secretKeyRef.name) > 0)))'
            - fieldPath: .env
              message: 'every key must be a legal variable name other than __jsExpr:
                rename the one that isn''t'
              rule: '!has(self.env) || self.env.all(key, key != ''__jsExpr'' && key.matches(r''^[^=\x00]+$''))'
            - fieldPath: .headers
              message: 'every key must be a legal header name other than __jsExpr:
                rename the one that isn''t'
              rule: '!has(self.headers) || self.headers.all(key, key != ''__jsExpr''
                && key.matches(r''^[-!#$%&*+.^_`|~0-9A-Za-z]+$''))'
          status:
            default:
              observedGeneration: -1
            description: What the operator has found.
            properties:
              conditions:
                description: The resource's state, one aspect each.
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                    message:
                      description: Why, and what to do about it.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that it speaks of.
                      type: integer
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  type: object
                type: array
              earlierHeals:
                description: Hashes of the 20 such values before it, so that going
                  back to one doesn't repeat it.
                items:
                  type: string
                type: array
              endpoint:
                description: A remote server's address, masked to its scheme and host.
                type: string
              failure:
                description: The last error itself, with the tail of stderr.
                type: string
              handledBareHeal:
                description: Marks a heal without a token as handled, until its annotation
                  has been removed.
                type: string
              lastHandledHeal:
                description: The last `<mode>@<token>` value of the heal annotation
                  that was handled.
                type: string
              message:
                description: What is wrong and what to do, or that all is well.
                type: string
              observedGeneration:
                description: The generation of the spec that this status speaks of.
                type: integer
              observedProfileReconnect:
                description: The latest `reconnectedAt` of its profiles that has been
                  taken into account.
                type: string
              preflight:
                description: What was found wrong before the command was run.
                type: string
              profiles:
                description: The profiles in which it holds that name.
                items:
                  type: string
                type: array
              protocolVersion:
                description: The MCP version that it speaks.
                type: string
              reconnectedAt:
                description: When the heal mode `reconnect` was last given.
                type: string
              serverInfo:
                description: What the server says that it is.
                properties:
                  name:
                    description: The name that the server gives itself.
                    type: string
                  version:
                    description: The version that it gives.
                    type: string
                type: object
              serverName:
                description: The serverName that it holds.
                type: string
              sharedWith:
                description: The namespaces that use it through `share`. It may lag
                  by a few seconds.
                properties:
                  count:
                    description: How many namespaces have an enabled serverRef that
                      a share grants.
                    type: integer
                  namespaces:
                    description: Their names, 50 at most.
                    items:
                      type: string
                    type: array
                type: object
              state:
                description: The connection in one word.
                enum:
                - connecting
                - ok
                - error
                - disabled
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
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'metadata.name can''t serve as the serverName (32 letters, digits,
            _ or - at most): set spec.serverName'
          rule: (has(self.spec) && has(self.spec.serverName) && size(self.spec.serverName)
            > 0) || self.metadata.name.matches(r'^[A-Za-z0-9_-]{1,32}$')
    served: true
    storage: true
    subresources:
      status: {}
