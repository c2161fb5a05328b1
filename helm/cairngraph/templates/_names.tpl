{{/*
Names, labels and addresses. A template that takes more than the root context takes a list, with
the root first.
*/}}

{{/* Short enough for a CronJob, whose name has at most 52 characters. */}}
{{- define "cairngraph.name" -}}
{{- $derived := ternary .Release.Name (printf "%s-cairngraph" .Release.Name) (contains "cairngraph" .Release.Name) -}}
{{- $name := .Values.fullnameOverride | default $derived -}}
{{- if not (regexMatch "^[a-z]([a-z0-9-]{0,43}[a-z0-9])?$" $name) -}}
{{- fail (printf "%q cannot name this release's objects. Set fullnameOverride to at most 45 lower-case letters, digits and hyphens, starting with a letter" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "cairngraph.releaseSelector" -}}
app.kubernetes.io/name: cairngraph
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* (root, component). Selectors are immutable, so nothing here may vary with a version. */}}
{{- define "cairngraph.selector" -}}
{{ include "cairngraph.releaseSelector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* (root, component) */}}
{{- define "cairngraph.labels" -}}
{{- $ := first . -}}
{{ include "cairngraph.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end -}}

{{/* (root, component, the end of the object's name) */}}
{{- define "cairngraph.metadata" -}}
{{- $ := first . -}}
name: {{ include "cairngraph.name" $ }}{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "cairngraph.labels" (initial .) | nindent 2 }}
{{- end -}}

{{- define "cairngraph.image" -}}
{{- with .Values.image -}}
{{- if .digest -}}
{{ .repository }}@{{ .digest }}
{{- else -}}
{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* (root, id) */}}
{{- define "cairngraph.nodeAddress" -}}
{{- $ := first . -}}
{{- $name := include "cairngraph.name" $ -}}
{{ $name }}-node-{{ last . }}.{{ $name }}-node.{{ $.Release.Namespace }}.svc.{{ $.Values.clusterDomain }}:7800
{{- end -}}

{{/*
The first three nodes found the cluster, and the others join it. So only they are named to the pods,
and raising the count past three restarts nothing.
*/}}
{{- define "cairngraph.founders" -}}
{{- min 3 .Values.node.replicas | int | seq -}}
{{- end -}}

{{- define "cairngraph.peers" -}}
{{- range $index, $id := include "cairngraph.founders" . | splitList " " -}}
{{ if $index }},{{ end }}{{ $id }}={{ include "cairngraph.nodeAddress" (list $ $id) }}
{{- end -}}
{{- end -}}

{{- define "cairngraph.nodeAddresses" -}}
{{- range $index, $id := include "cairngraph.founders" . | splitList " " -}}
{{ if $index }},{{ end }}{{ include "cairngraph.nodeAddress" (list $ $id) }}
{{- end -}}
{{- end -}}

{{- define "cairngraph.host" -}}
{{ .Values.service.host | default (printf "%s.%s.svc" (include "cairngraph.name" .) .Release.Namespace) }}
{{- end -}}

{{- define "cairngraph.target" -}}
{{ ternary "grpcs" "grpc" .Values.tls.enabled }}://{{ include "cairngraph.host" . }}:{{ .Values.service.grpcPort }}
{{- end -}}

{{- define "cairngraph.adminKeySecret" -}}
{{ .Values.adminKey.existingSecret | default (printf "%s-admin-key" (include "cairngraph.name" .)) }}
{{- end -}}

{{- define "cairngraph.clusterTlsSecret" -}}
{{ .Values.clusterTls.existingSecret | default (printf "%s-cluster-tls" (include "cairngraph.name" .)) }}
{{- end -}}

{{- define "cairngraph.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (printf "%s-tls" (include "cairngraph.name" .)) }}
{{- end -}}

{{/* The key of the CA that clients trust in that Secret. Empty if they need none from it. */}}
{{- define "cairngraph.caKey" -}}
{{- if .Values.tls.enabled -}}
{{ ternary .Values.tls.caKey "ca.crt" (ne .Values.tls.existingSecret "") }}
{{- end -}}
{{- end -}}
