# Every optional part.
image: {repository: team/cairngraph, tag: "1.0", pullSecrets: [pull]}
shards: 8
tls: {extraNames: [graph.example.com]}
serviceAccountName: graph
node:
  replicas: 5
  persistence: {size: 100Gi, storageClass: fast}
  podLabels: {team: data}
  podAnnotations: {example.com/owner: data}
  nodeSelector: {disk: ssd}
  tolerations: [{key: dedicated, operator: Exists}]
  env: [{name: CAIRNGRAPH_LOG_LEVEL, value: debug}]
router:
  autoscaling: {enabled: true}
  antiAffinity: hard
  envFrom: [{configMapRef: {name: proxies}}]
  extraVolumes: [{name: own-models, persistentVolumeClaim: {claimName: own-models}}]
  extraVolumeMounts: [{name: own-models, mountPath: /models, readOnly: true}]
models:
  file: |
    # No providers yet.
  apiKeys:
    OPENAI_API_KEY: {secret: providers, key: openai}
  cache: {existingClaim: model-cache}
ingress: {enabled: true, className: public, host: graph.example.com, tlsSecret: graph-ingress}
networkPolicy:
  clients:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: agents}}
  scrapers:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  restrictEgress: true
  egress:
    - ports: [{port: 443}, {port: 4317}]
otel:
  endpoint: http://collector.monitoring:4317
  protocol: grpc
  sampler: parentbased_traceidratio
  samplerArg: 0.01
  headersSecret: {secret: collector, key: headers}
monitoring:
  serviceMonitor: {enabled: true, labels: {release: prometheus}}
  alerts: {enabled: true, labels: {release: prometheus}}
  dashboard: {enabled: true}
backup: {enabled: true, existingClaim: backups, apiKey: {secret: backup, key: api-key}}
workers:
  models:
    model: openai:gpt-4o
    modelApiKeys: {OPENAI_API_KEY: {secret: providers, key: openai}}
    args: [--concurrency=4]
    apiKey: {secret: worker, key: api-key}
  reviewer:
    image: team/agents:1.4
    command: [python, -m, agents.reviewer]
    replicas: 2
    apiKey: {secret: reviewer, key: api-key}
    resources: {requests: {cpu: 100m}}
