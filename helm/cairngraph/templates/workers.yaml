{{- $hasOurs := false }}
{{- range $name, $worker := .Values.workers }}
{{- $component := printf "worker-%s" $name }}
{{- $variables := set (include "cairngraph.clientVariables" $ | fromYaml) "CAIRNGRAPH_API_KEY" $worker.apiKey }}
{{- if $worker.model }}
{{- if $worker.command }}
{{- fail (printf "workers.%s has a model, so it runs `cairngraph worker` and takes no command. Give flags in args" $name) }}
{{- end }}
{{- $hasOurs = true }}
{{- $worker = merge (dict "command" (list "cairngraph" "worker") "podLabels" (dict "cairngraph/role" "worker")) $worker }}
{{- $variables = merge $variables (dict
  "CAIRNGRAPH_MODEL" $worker.model
  "CAIRNGRAPH_MODEL_BASE_URL" ($worker.modelBaseUrl | default "")
  "CAIRNGRAPH_HTTP" (printf "%s:8100" $.Values.listenHost)
  "CAIRNGRAPH_LOG_LEVEL" $.Values.log.level
  "CAIRNGRAPH_LOG_FORMAT" $.Values.log.format
) ($worker.modelApiKeys | default dict) }}
{{- else if not (or $worker.image $worker.command $worker.args) }}
{{- fail (printf "workers.%s needs a model, to run `cairngraph worker`, or an image or a command of yours" $name) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "cairngraph.metadata" (list $ $component (printf "-%s" $component)) | nindent 2 }}
spec:
  replicas: {{ dig "replicas" 1 $worker }}
  selector:
    matchLabels:
      {{- include "cairngraph.selector" (list $ $component) | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "cairngraph.podLabels" (list $ $component $worker) | nindent 8 }}
      {{- with $worker.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "cairngraph.pod" (list $ $worker) | nindent 6 }}
      terminationGracePeriodSeconds: {{ dig "terminationGracePeriodSeconds" ($worker.model | empty | ternary 30 300) $worker }}
      containers:
        - name: worker
          {{- include "cairngraph.container" (list $ $worker) | nindent 10 }}
          {{- range $field := list "command" "args" }}
          {{- with get $worker $field }}
          {{- dict $field . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
          env:
            {{- include "cairngraph.env" (list $ $name $variables $worker) | nindent 12 }}
          {{- if $worker.model }}
          ports:
            - {name: http, containerPort: 8100}
          {{- pick (include "cairngraph.portsAndProbes" 0 | fromYaml) "startupProbe" "livenessProbe" "readinessProbe" | toYaml | nindent 10 }}
          {{- end }}
          volumeMounts:
            {{- include "cairngraph.clientMounts" $ | nindent 12 }}
            {{- with $worker.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- include "cairngraph.clientVolumes" $ | nindent 8 }}
        {{- with $worker.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- if $hasOurs }}
---
# For the ServiceMonitor: nothing else calls a worker.
apiVersion: v1
kind: Service
metadata:
  {{- include "cairngraph.metadata" (list . "workers" "-workers") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "cairngraph.releaseSelector" . | nindent 4 }}
    cairngraph/role: worker
  ports:
    - {name: http, port: 8100, targetPort: http}
{{- end }}
