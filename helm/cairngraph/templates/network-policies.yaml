{{- $policy := .Values.networkPolicy -}}
{{- $nodes := dict "podSelector" (dict "matchLabels" (include "cairngraph.selector" (list . "node") | fromYaml)) -}}
{{- $routers := dict "podSelector" (dict "matchLabels" (include "cairngraph.selector" (list . "router") | fromYaml)) -}}
{{- $release := dict "podSelector" (dict "matchLabels" (include "cairngraph.releaseSelector" . | fromYaml)) -}}
{{- if $policy.enabled }}
{{- range $component := list "node" "router" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "cairngraph.metadata" (list $ $component (printf "-%s" $component)) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "cairngraph.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.restrictEgress }}, Egress{{ end }}]
  ingress:
    {{- if eq $component "node" }}
    - ports: [{port: 7800}]
      from:
        {{- list $nodes $routers | toYaml | nindent 8 }}
    {{- else }}
    - ports: [{port: 7800}, {port: 8100}]
      from:
        {{- prepend $policy.clients $release | toYaml | nindent 8 }}
    {{- end }}
    {{- /* A rule with an empty `from` would admit everyone. */}}
    {{- with $policy.scrapers }}
    - ports: [{port: 8100}]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
  {{- if $policy.restrictEgress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: 7800}]
      to:
        {{- list $nodes | toYaml | nindent 8 }}
    {{- with $policy.egress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
