{{- include "cairngraph.guardUpgrade" . -}}
{{- $name := include "cairngraph.name" . -}}
{{- $node := .Values.node -}}
{{- $variables := merge (include "cairngraph.serverVariables" . | fromYaml) (dict
  "CAIRNGRAPH_PEERS" (include "cairngraph.peers" .)
  "CAIRNGRAPH_JOIN_AS" (include "cairngraph.nodeAddress" (list . "$(CAIRNGRAPH_ID)"))
  "CAIRNGRAPH_SHARDS" (toString .Values.shards)
  "CAIRNGRAPH_DATA" "/var/lib/cairngraph/data"
) -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "cairngraph.metadata" (list . "node" "-node") | nindent 2 }}
spec:
  clusterIP: None
  # No node is ready until the nodes have found each other.
  publishNotReadyAddresses: true
  selector:
    {{- include "cairngraph.selector" (list . "node") | nindent 4 }}
  ports:
    - {name: grpc, port: 7800, targetPort: grpc, appProtocol: tcp}
    - {name: http, port: 8100, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "cairngraph.metadata" (list . "node" "-node") | nindent 2 }}
  annotations:
    cairngraph/shards: {{ quote .Values.shards }}
spec:
  serviceName: {{ $name }}-node
  replicas: {{ $node.replicas }}
  # A pod's number is its node's id.
  ordinals: {start: 1}
  # The first node cannot become ready alone. Updates still go one at a time.
  podManagementPolicy: Parallel
  updateStrategy: {type: RollingUpdate}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  selector:
    matchLabels:
      {{- include "cairngraph.selector" (list . "node") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "cairngraph.podLabels" (list . "node" $node) | nindent 8 }}
      {{- with $node.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "cairngraph.pod" (list . $node) | nindent 6 }}
      {{- include "cairngraph.spread" (list . "node" $node) | nindent 6 }}
      terminationGracePeriodSeconds: 30
      containers:
        - name: node
          {{- include "cairngraph.container" (list . $node) | nindent 10 }}
          command: [cairngraph, node]
          env:
            - name: CAIRNGRAPH_ID
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            {{- include "cairngraph.env" (list . "cairngraph-node" $variables $node) | nindent 12 }}
          {{- /* Not minReadySeconds, which some versions of Kubernetes ignore for Parallel pods. */}}
          {{- include "cairngraph.portsAndProbes" $node.readinessDelaySeconds | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/cairngraph}
            - {name: tmp, mountPath: /tmp}
            - {name: cluster-tls, mountPath: /etc/cairngraph/cluster-tls, readOnly: true}
            {{- with $node.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: cluster-tls
          secret: {secretName: {{ include "cairngraph.clusterTlsSecret" . | quote }}, defaultMode: 0440}
        {{- with $node.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $node.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $node.persistence.size }}}
