{{/* Refuses an upgrade that would take down the cluster that is running. */}}
{{- define "cairngraph.guardUpgrade" -}}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace (printf "%s-node" (include "cairngraph.name" .)) -}}
  {{- $shards := dig "metadata" "annotations" "cairngraph/shards" (toString $.Values.shards) . -}}
  {{- if ne $shards (toString $.Values.shards) -}}
    {{- fail (printf "This cluster has %s shards, and the number is fixed. To change it, restore a backup into a new release" $shards) -}}
  {{- end -}}
  {{- $drained := toStrings $.Values.node.drained -}}
  {{- range untilStep (int .spec.replicas) (int $.Values.node.replicas) -1 -}}
    {{- if not (has (toString .) $drained) -}}
      {{- fail (printf "Lowering node.replicas would stop node %d, which may hold replicas. Run `cairngraph cluster drain --id %d`, and then list it in node.drained" . .) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}
