# Nothing is generated, so it renders the same every time, as GitOps needs.
adminKey: {existingSecret: graph-admin, key: key}
clusterTls: {existingSecret: graph-members}
tls: {existingSecret: graph-public, caKey: ""}
service: {type: LoadBalancer, grpcPort: 443, host: graph.example.com}
listenHost: "[::]"
networkPolicy:
  clients:
    - ipBlock: {cidr: "2001:db8::/32"}
