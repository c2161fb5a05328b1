{{- $name := include "cairngraph.name" . -}}
{{- $router := .Values.router -}}
{{- $models := .Values.models -}}
{{- $variables := merge (include "cairngraph.serverVariables" . | fromYaml) (dict
  "CAIRNGRAPH_NODE_ADDRESSES" (include "cairngraph.nodeAddresses" .)
  "CAIRNGRAPH_ADMIN_KEY_FILE" "/etc/cairngraph/admin-key/admin-key"
  "CAIRNGRAPH_TLS_CERT" (ternary "/etc/cairngraph/tls/tls.crt" "" .Values.tls.enabled)
  "CAIRNGRAPH_TLS_KEY" (ternary "/etc/cairngraph/tls/tls.key" "" .Values.tls.enabled)
  "CAIRNGRAPH_MODELS" (ternary "" "/etc/cairngraph/models/models.toml" (empty $models.file))
  "CAIRNGRAPH_HTTP_ORIGINS" (join "," .Values.service.httpOrigins)
  "HF_HOME" "/var/cache/cairngraph"
) $models.apiKeys -}}
{{- $annotations := deepCopy $router.podAnnotations -}}
{{- if $models.file }}
{{- /* Routers read the file once, so a change to it must restart them. */}}
{{- $_ := set $annotations "checksum/models" (sha256sum $models.file) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cairngraph.metadata" (list . "router" "-models") | nindent 2 }}
data:
  models.toml: {{ toJson $models.file }}
---
{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "cairngraph.metadata" (list . "router" "-router") | nindent 2 }}
spec:
  {{- if not $router.autoscaling.enabled }}
  replicas: {{ $router.replicas }}
  {{- end }}
  strategy:
    type: RollingUpdate
    {{- /* With one router to a machine, there may be no room for a new one beside the old. */}}
    {{- if eq $router.antiAffinity "hard" }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "cairngraph.selector" (list . "router") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "cairngraph.podLabels" (list . "router" $router) | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "cairngraph.pod" (list . $router) | nindent 6 }}
      {{- include "cairngraph.spread" (list . "router" $router) | nindent 6 }}
      terminationGracePeriodSeconds: {{ add 30 $router.preStopSeconds }}
      containers:
        - name: router
          {{- include "cairngraph.container" (list . $router) | nindent 10 }}
          command: [cairngraph, router]
          env:
            {{- include "cairngraph.env" (list . "cairngraph-router" $variables $router) | nindent 12 }}
          {{- include "cairngraph.portsAndProbes" 0 | nindent 10 }}
          {{- with $router.preStopSeconds }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ . }}}
          {{- end }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: model-cache, mountPath: /var/cache/cairngraph}
            - {name: cluster-tls, mountPath: /etc/cairngraph/cluster-tls, readOnly: true}
            - {name: admin-key, mountPath: /etc/cairngraph/admin-key, readOnly: true}
            {{- if .Values.tls.enabled }}
            - {name: tls, mountPath: /etc/cairngraph/tls, readOnly: true}
            {{- end }}
            {{- if $models.file }}
            - {name: models, mountPath: /etc/cairngraph/models, readOnly: true}
            {{- end }}
            {{- with $router.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: model-cache
          {{- with $models.cache.existingClaim }}
          persistentVolumeClaim: {claimName: {{ quote . }}}
          {{- else }}
          emptyDir: {sizeLimit: {{ quote $models.cache.sizeLimit }}}
          {{- end }}
        - name: cluster-tls
          secret: {secretName: {{ include "cairngraph.clusterTlsSecret" . | quote }}, defaultMode: 0440}
        - name: admin-key
          secret:
            secretName: {{ include "cairngraph.adminKeySecret" . | quote }}
            defaultMode: 0440
            items: [{key: {{ quote .Values.adminKey.key }}, path: admin-key}]
        {{- if .Values.tls.enabled }}
        - name: tls
          secret: {secretName: {{ include "cairngraph.tlsSecret" . | quote }}, defaultMode: 0440}
        {{- end }}
        {{- if $models.file }}
        - name: models
          configMap: {name: {{ $name }}-models}
        {{- end }}
        {{- with $router.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- if $router.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "cairngraph.metadata" (list . "router" "-router") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-router}
  minReplicas: {{ $router.autoscaling.minReplicas }}
  maxReplicas: {{ $router.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $router.autoscaling.cpuPercent }}}
{{- end }}
