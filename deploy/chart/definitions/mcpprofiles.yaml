# Generated from operator/mcp_operator/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mcpprofiles.mcp-operator.dev
spec:
  group: mcp-operator.dev
  scope: Namespaced
  names:
    kind: McpProfile
    listKind: McpProfileList
    singular: mcpprofile
    plural: mcpprofiles
    shortNames:
    - mcpprof
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.gateway.replicas
        statusReplicasPath: .status.gateway.replicas
        labelSelectorPath: .status.gateway.selector
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Servers
      type: integer
      jsonPath: .status.counts.servers
    - name: Healthy
      type: integer
      jsonPath: .status.counts.ready
    - name: Tools
      type: integer
      jsonPath: .status.counts.tools
    - name: Drifted
      type: string
      jsonPath: .status.conditions[?(@.type=="Drifted")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Gateway
      type: string
      jsonPath: .status.gateway.url
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: One set of MCP servers for one kind of agent, and the owner of its rendered files and its gateway.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The files to render, and the gateway.
            type: object
            properties:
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
              rows:
                description: '`Aggregate` renders one row, `gateway`, for clients that never reload their file. So does `Search`,
                  whose row lists only `find_tools` and `call_tool`.'
                enum:
                - PerServer
                - Aggregate
                - Search
                - ''
                type: string
              toolNames:
                description: How tools are named where one row has all servers.
                type: object
                properties:
                  prefix:
                    description: '`OnConflict` leaves out `<serverName>__` where only one server has a tool of that name.'
                    enum:
                    - Always
                    - OnConflict
                    - ''
                    type: string
                  maxLength:
                    description: A longer name is shortened, and ends in a hash. Lower it for a client that adds a prefix
                      of its own.
                    maximum: 128
                    minimum: 32
                    type: integer
              driftPolicy:
                description: '`Overwrite` heals drift at once, keeping the backup and posting an Event.'
                enum:
                - Report
                - Overwrite
                - ''
                type: string
              sharedToken:
                description: Whether the token in `<profile>-mcp-env` opens the gateway, with access to everything. False
                  leaves McpAgents.
                type: boolean
              gateway:
                description: The gateway that holds the profile's connections.
                type: object
                properties:
                  replicas:
                    description: How many gateway pods run. Any of them serves any agent. `kubectl scale` and autoscalers
                      set it.
                    maximum: 32
                    minimum: 1
                    type: integer
                    default: 1
                  podTemplate:
                    description: Merged into the gateway's pod.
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
                  tokenGracePeriod:
                    description: How long the old token works after `rotate-token`, such as `90m` or `0s`.
                    pattern: ^$|^([0-9]{1,6}[hms]){1,3}$
                    type: string
                  externalUrl:
                    description: Where callers outside the cluster reach it, without `/mcp`. OAuth clients are told this address.
                    maxLength: 1024
                    pattern: ^$|^https?://[^/\s?#@]+(/[^\s?#]*)?$
                    type: string
                default: {}
              handWritten:
                description: A `cordis.patch.yml` that people maintain. It is read and never written.
                type: object
                properties:
                  configMapKeyRef:
                    description: The ConfigMap key that holds it.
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
              overrides:
                description: Changes to hand-written rows, made without touching their file.
                items:
                  type: object
                  properties:
                    id:
                      description: The id of a hand-written row.
                      maxLength: 253
                      minLength: 1
                      type: string
                    enabled:
                      description: Turns the row on or off.
                      type: boolean
                    config:
                      description: Merged into the row's config. `serverName` and `transport` can't be overridden.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - id
                maxItems: 128
                type: array
            x-kubernetes-validations:
            - rule: '!has(self.overrides) || self.overrides.all(a, self.overrides.exists_one(b, a.id == b.id))'
              message: 'duplicate id: merge its overrides into one'
              fieldPath: .overrides
            default: {}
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
              revision:
                description: A hash of the files as they were last written.
                type: string
              notifiedRevision:
                description: A hash of the files and the agents' environment, as agent pods were last notified of them.
                type: string
              filesWithRows:
                description: The files that rows were written to. One of these that goes missing is drift.
                items:
                  type: string
                type: array
              drift:
                description: The verdict on the files.
                type: object
                properties:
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
                  file:
                    description: The file that it was found in.
                    type: string
                  expected:
                    description: The hash that the file claims.
                    type: string
                  actual:
                    description: The hash that it has.
                    type: string
                required:
                - reason
              counts:
                description: The profile's servers, counted.
                type: object
                properties:
                  servers:
                    description: The McpServers that name this profile.
                    type: integer
                  enabled:
                    description: Those that are enabled.
                    type: integer
                  ready:
                    description: Those that are Ready.
                    type: integer
                  tools:
                    description: The tools that they give agents.
                    type: integer
                required:
                - servers
                - enabled
                - ready
                - tools
              gateway:
                description: The profile's gateway.
                type: object
                properties:
                  url:
                    description: Where agents reach the gateway.
                    type: string
                  replicas:
                    description: How many pods it has.
                    type: integer
                  selector:
                    description: The label selector of its pods, for an autoscaler.
                    type: string
                required:
                - url
              externalRows:
                description: The MCP rows of the hand-written file, masked.
                items:
                  type: object
                  properties:
                    id:
                      description: The row's id.
                      type: string
                    serverName:
                      description: Its serverName.
                      type: string
                    transport:
                      description: Its transport.
                      type: string
                    enabled:
                      description: Whether it is enabled, with any override applied.
                      type: boolean
                    overridden:
                      description: Whether an override changes its config.
                      type: boolean
                    endpoint:
                      description: Its URL, masked to the scheme and host.
                      type: string
                    command:
                      description: Its command.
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
                    problem:
                      description: Why its override isn't applied, such as `row-vanished` or `row-not-editable`.
                      type: string
                  required:
                  - id
                type: array
            default:
              observedGeneration: -1
            x-kubernetes-map-type: atomic
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: 'a profile''s name is also a label value: use 63 characters at most'
