# One machine, for trying it out.
shards: 1
tls: {enabled: false}
node: {replicas: 1, antiAffinity: none, disruptionBudget: false}
router: {replicas: 1, antiAffinity: none, disruptionBudget: false, preStopSeconds: 0}
networkPolicy: {enabled: false}
