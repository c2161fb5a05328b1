{{/* What the pods share. `settings` is the part of the values for one kind of pod. */}}

{{/* (root, component, settings). No version is among the labels: a new chart alone restarts nothing. */}}
{{- define "cairngraph.podLabels" -}}
{{- $own := include "cairngraph.selector" (initial .) | fromYaml -}}
{{- merge $own ((last .).podLabels | default dict) | toYaml -}}
{{- end -}}

{{/* (root, settings) */}}
{{- define "cairngraph.pod" -}}
{{- $ := first . -}}
{{- $settings := last . -}}
automountServiceAccountToken: false
{{- /* Their variables would start with CAIRNGRAPH_, as flags do. */}}
enableServiceLinks: false
securityContext:
  {{- toYaml $.Values.podSecurityContext | nindent 2 }}
{{- with $.Values.serviceAccountName }}
serviceAccountName: {{ quote . }}
{{- end }}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
{{- with get $settings $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{/* (root, settings) */}}
{{- define "cairngraph.container" -}}
{{- $ := first . -}}
{{- $settings := last . -}}
image: {{ $settings.image | default (include "cairngraph.image" $) | quote }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- toYaml $.Values.securityContext | nindent 2 }}
{{- range $field := list "resources" "envFrom" }}
{{- with get $settings $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{/* (root, component, settings). Keeps a server's pods apart, unless the values say how. */}}
{{- define "cairngraph.spread" -}}
{{- $settings := last . -}}
{{- $selector := dict "matchLabels" (include "cairngraph.selector" (initial .) | fromYaml) -}}
{{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $selector -}}
{{- if not $settings.topologySpreadConstraints -}}
topologySpreadConstraints:
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- if and (not $settings.affinity) (ne $settings.antiAffinity "none") }}
affinity:
  podAntiAffinity:
    {{- if eq $settings.antiAffinity "hard" }}
    requiredDuringSchedulingIgnoredDuringExecution:
      {{- list $term | toYaml | nindent 6 }}
    {{- else }}
    preferredDuringSchedulingIgnoredDuringExecution:
      {{- list (dict "weight" 100 "podAffinityTerm" $term) | toYaml | nindent 6 }}
    {{- end }}
{{- end }}
{{- end -}}

{{/*
Takes the seconds before the first readiness probe.
Liveness asks only whether the process answers, which it does while it replays its log and while
there is no quorum: a restart would mend neither. Readiness rides out an election.
*/}}
{{- define "cairngraph.portsAndProbes" -}}
ports:
  - {name: grpc, containerPort: 7800}
  - {name: http, containerPort: 8100}
startupProbe:
  httpGet: {path: /livez, port: http}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: {path: /livez, port: http}
  periodSeconds: 10
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http}
  initialDelaySeconds: {{ . }}
  periodSeconds: 3
  timeoutSeconds: 3
  failureThreshold: 4
{{- end -}}

{{/* (name, {secret, key}) */}}
{{- define "cairngraph.secretVariable" -}}
- name: {{ first . | quote }}
  valueFrom:
    secretKeyRef: {name: {{ (last .).secret | quote }}, key: {{ (last .).key | quote }}}
{{- end -}}

{{/* (root, service name, the defaults by name, settings). The user's variables replace defaults. */}}
{{- define "cairngraph.env" -}}
{{- $ := first . -}}
{{- $variables := index . 2 -}}
{{- $own := (last .).env | default list -}}
{{- $otel := $.Values.otel -}}
{{- if $otel.endpoint -}}
{{- $_ := merge $variables (dict
  "OTEL_SERVICE_NAME" (index . 1)
  "OTEL_RESOURCE_ATTRIBUTES" (printf "k8s.namespace.name=%s,k8s.pod.name=$(POD_NAME)" $.Release.Namespace)
  "OTEL_EXPORTER_OTLP_ENDPOINT" $otel.endpoint
  "OTEL_EXPORTER_OTLP_PROTOCOL" $otel.protocol
  "OTEL_TRACES_SAMPLER" $otel.sampler
  "OTEL_TRACES_SAMPLER_ARG" (toString $otel.samplerArg)
  "OTEL_EXPORTER_OTLP_HEADERS" $otel.headersSecret
) -}}
{{- end -}}
{{- range $own -}}
{{- $_ := unset $variables .name -}}
{{- end -}}
- name: POD_NAME
  valueFrom:
    fieldRef: {fieldPath: metadata.name}
{{- range $name, $value := $variables }}
{{- if and $value (kindIs "map" $value) }}
{{ include "cairngraph.secretVariable" (list $name $value) }}
{{- else if $value }}
- {name: {{ quote $name }}, value: {{ quote $value }}}
{{- end }}
{{- end }}
{{- with $own }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* The variables of both nodes and routers. */}}
{{- define "cairngraph.serverVariables" -}}
CAIRNGRAPH_LISTEN: "{{ .Values.listenHost }}:7800"
CAIRNGRAPH_HTTP: "{{ .Values.listenHost }}:8100"
CAIRNGRAPH_CLUSTER_TLS: /etc/cairngraph/cluster-tls
CAIRNGRAPH_LOG_LEVEL: {{ .Values.log.level }}
CAIRNGRAPH_LOG_FORMAT: {{ .Values.log.format }}
{{- end -}}

{{/* The variables of a pod that calls the routers. Its key is the admin's unless it has its own. */}}
{{- define "cairngraph.clientVariables" -}}
CAIRNGRAPH_AT: {{ include "cairngraph.target" . | quote }}
CAIRNGRAPH_API_KEY:
  secret: {{ include "cairngraph.adminKeySecret" . | quote }}
  key: {{ .Values.adminKey.key | quote }}
{{- if include "cairngraph.caKey" . }}
CAIRNGRAPH_TLS_CA: /etc/cairngraph/ca/ca.crt
{{- end }}
{{- end -}}

{{- define "cairngraph.clientMounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if include "cairngraph.caKey" . }}
- {name: ca, mountPath: /etc/cairngraph/ca, readOnly: true}
{{- end }}
{{- end -}}

{{/* A client is given the CA, and not the routers' private key that is beside it. */}}
{{- define "cairngraph.clientVolumes" -}}
- {name: tmp, emptyDir: {}}
{{- with include "cairngraph.caKey" . }}
- name: ca
  secret:
    secretName: {{ include "cairngraph.tlsSecret" $ | quote }}
    items: [{key: {{ quote . }}, path: ca.crt}]
{{- end }}
{{- end -}}
