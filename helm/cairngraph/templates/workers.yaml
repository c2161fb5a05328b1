{{- range $name, $worker := .Values.workers }}
{{- $component := printf "worker-%s" $name }}
{{- $variables := set (include "cairngraph.clientVariables" $ | fromYaml) "CAIRNGRAPH_API_KEY" $worker.apiKey }}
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
      terminationGracePeriodSeconds: {{ dig "terminationGracePeriodSeconds" 30 $worker }}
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
