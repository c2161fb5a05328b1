{{- range $component := list "node" "router" }}
{{- if (get $.Values $component).disruptionBudget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "cairngraph.metadata" (list $ $component (printf "-%s" $component)) | nindent 2 }}
spec:
  # A shard has three replicas however many nodes there are, so it can spare only one.
  maxUnavailable: 1
  {{- if eq $component "node" }}
  # A node that is not ready for want of one shard's leader still votes in its other shards.
  unhealthyPodEvictionPolicy: IfHealthyBudget
  {{- else }}
  # Routers keep no data, and all are unready together while the nodes have no quorum.
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels:
      {{- include "cairngraph.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
