# Has `images` also change MCP_OPERATOR_IMAGE, the image of the pods that the operator generates.
images:
  - kind: Deployment
    path: spec/template/spec/containers/env/value
