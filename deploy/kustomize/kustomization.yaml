# The chart with its default values. Set your image in an overlay, as docs/install.md shows.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, crds.yaml, rbac.yaml, user-roles.yaml, operator.yaml]
configurations: [image-fields.yaml]
