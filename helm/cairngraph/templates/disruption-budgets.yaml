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
  selector:
    matchLabels:
      {{- include "cairngraph.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
