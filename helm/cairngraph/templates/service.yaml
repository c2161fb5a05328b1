{{- $service := .Values.service -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "cairngraph.metadata" (list . "router" "") | nindent 2 }}
  {{- with $service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  selector:
    {{- include "cairngraph.selector" (list . "router") | nindent 4 }}
  ports:
    # Balanced by connection and not by call, because a transaction stays with one router.
    - {name: grpc, port: {{ $service.grpcPort }}, targetPort: grpc, appProtocol: tcp}
---
# The HTTP API. It is apart from the other, so that a load balancer for gRPC does not also expose the metrics.
apiVersion: v1
kind: Service
metadata:
  {{- include "cairngraph.metadata" (list . "router" "-http") | nindent 2 }}
spec:
  selector:
    {{- include "cairngraph.selector" (list . "router") | nindent 4 }}
  ports:
    - {name: http, port: {{ $service.httpPort }}, targetPort: http, appProtocol: {{ ternary "https" "http" .Values.tls.enabled }}}
{{- with .Values.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "cairngraph.metadata" (list $ "router" "") | nindent 2 }}
  {{- /* For ingress-nginx, which does not read appProtocol and takes 1 MiB by default. */}}
  {{- $defaults := dict
    "nginx.ingress.kubernetes.io/backend-protocol" (ternary "HTTPS" "HTTP" $.Values.tls.enabled)
    "nginx.ingress.kubernetes.io/proxy-body-size" "16m"
  }}
  annotations:
    {{- merge dict .annotations $defaults | toYaml | nindent 4 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - {hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}
  {{- end }}
  rules:
    - host: {{ required "ingress.host must be set when the ingress is enabled" .host | quote }}
      http:
        paths:
          {{- range .paths }}
          - path: {{ quote . }}
            pathType: Prefix
            backend:
              service: {name: {{ include "cairngraph.name" $ }}-http, port: {name: http}}
          {{- end }}
{{- end }}
{{- end }}
