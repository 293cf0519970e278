# Generated from operator/mcp_operator/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mcpagents.mcp-operator.dev
spec:
  group: mcp-operator.dev
  scope: Namespaced
  names:
    kind: McpAgent
    listKind: McpAgentList
    singular: mcpagent
    plural: mcpagents
    shortNames:
    - mcpagent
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
    - name: Profile
      type: string
      jsonPath: .status.profile
    - name: Authentication
      type: string
      jsonPath: .status.authentication
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Secret
      type: string
      jsonPath: .status.secretName
      priority: 1
    - name: Audience
      type: string
      jsonPath: .status.audience
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: 'A caller of a profile''s gateway: how it proves itself, what it may use, and how much.'
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Who it is, and what it may do.
            type: object
            properties:
              profile:
                description: The McpProfile whose gateway it uses.
                maxLength: 63
                pattern: ^$|^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              enabled:
                description: False cuts it off at once, open calls and streams included.
                type: boolean
              access:
                description: What it may use. Rules add up, as in RBAC, and a server's own filters still apply.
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
                    servers:
                      description: Globs of the serverNames that it applies to. A rule with nothing else grants all of those
                        servers.
                      items:
                        maxLength: 256
                        minLength: 1
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                  required:
                  - servers
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - rule: 'size(dyn(self)) == (has(self.tools) ? 1 : 0) + (has(self.resources) ? 1 : 0) + (has(self.prompts)
                      ? 1 : 0) + (has(self.readOnly) ? 1 : 0) + (has(self.when) ? 1 : 0) + (has(self.servers) ? 1 : 0)'
                    message: 'a field is null or unknown: give it a value, or remove it. A rule has tools, resources, prompts,
                      readOnly, when, servers'
                maxItems: 128
                minItems: 1
                type: array
              limits:
                description: How much it may call.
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
              serviceAccount:
                description: It proves itself with a projected token of this ServiceAccount, for the audience in `status.audience`.
                maxLength: 253
                pattern: ^$|^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              oidc:
                description: It proves itself with a JWT. With neither this nor `serviceAccount`, the operator generates a
                  token.
                type: object
                properties:
                  issuer:
                    description: The token's `iss`, an https URL. The gateway finds the keys through its discovery document.
                    maxLength: 1024
                    pattern: ^$|^(https://[^/\s?#]+|http://(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?)(/[^\s?#]*)?$
                    type: string
                  audience:
                    description: A value that the token's `aud` must have.
                    maxLength: 1024
                    type: string
                  claims:
                    description: Values that the token's claims must be equal to, or contain if they are lists. Unset admits
                      every token.
                    additionalProperties:
                      maxLength: 1024
                      minLength: 1
                      type: string
                      nullable: true
                    maxProperties: 32
                    minProperties: 1
                    type: object
                    nullable: true
                    x-kubernetes-validations:
                    - rule: self.all(key, type(dyn(self)[key]) == string)
                      message: 'a value is null: give it one, or remove its key'
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: '!(has(self.issuer) && size(self.issuer) > 0) && !(has(self.audience) && size(self.audience) > 0)
                    && !(has(self.claims) && size(self.claims) > 0) || (has(self.issuer) && size(self.issuer) > 0) && (has(self.audience)
                    && size(self.audience) > 0)'
                  message: set issuer and audience
                - rule: 'size(dyn(self)) == (has(self.issuer) ? 1 : 0) + (has(self.audience) ? 1 : 0) + (has(self.claims)
                    ? 1 : 0)'
                  message: 'a field is null or unknown: give it a value, or remove it. oidc has issuer, audience, claims'
            required:
            - access
            x-kubernetes-validations:
            - rule: '!((has(self.serviceAccount) && size(self.serviceAccount) > 0) && (has(self.oidc) && has(self.oidc.issuer)
                && size(self.oidc.issuer) > 0))'
              message: set serviceAccount or oidc, not both
              fieldPath: .oidc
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
              profile:
                description: The McpProfile whose gateway it uses.
                type: string
              authentication:
                description: 'How it proves itself: `Token`, `ServiceAccount` or `OIDC`.'
                type: string
              secretName:
                description: The Secret for its pod's `envFrom`.
                type: string
              audience:
                description: The audience that its token must be issued for.
                type: string
              url:
                description: Where it reaches the gateway.
                type: string
              notifiedRevision:
                description: A hash of its Secret, as the workloads with `restart-on-change` were last restarted for it.
                type: string
            default:
              observedGeneration: -1
            x-kubernetes-map-type: atomic
        required:
        - spec
