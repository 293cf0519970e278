# A server that may reach only DNS and public HTTPS addresses: nothing in the cluster or on a private network.
apiVersion: mcp-operator.dev/v1alpha1
kind: McpServer
metadata:
  name: web
spec:
  command: uvx
  args: [mcp-server-fetch]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: web-egress
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/component: server
      mcp-operator.dev/owner: web # the McpServer's name
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
    - to: # uvx downloads the package this way too
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: {cidr: "2000::/3"}
      ports: [{protocol: TCP, port: 443}]
