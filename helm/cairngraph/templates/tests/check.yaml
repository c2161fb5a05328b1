{{- $settings := pick .Values.router "nodeSelector" "tolerations" -}}
{{- $_ := set $settings "resources" (dict "requests" (dict "cpu" "100m" "memory" "128Mi")) -}}
{{- $variables := set (include "cairngraph.clientVariables" . | fromYaml) "NODES" (toString .Values.node.replicas) -}}
apiVersion: v1
kind: Pod
metadata:
  {{- include "cairngraph.metadata" (list . "test" "-test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "cairngraph.pod" (list . $settings) | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: test
      {{- include "cairngraph.container" (list . $settings) | nindent 6 }}
      command:
        - python
        - -c
        - |
          {{- .Files.Get "files/check.py" | trim | nindent 10 }}
      env:
        {{- include "cairngraph.env" (list . "cairngraph-test" $variables $settings) | nindent 8 }}
      volumeMounts:
        {{- include "cairngraph.clientMounts" . | nindent 8 }}
  volumes:
    {{- include "cairngraph.clientVolumes" . | nindent 4 }}
