{{- define "asg-provider.cloudConfig" -}}
{{- if eq .Values.mode "sidecar" -}}
address: {{ include "asg-provider.socket" . }}
{{- else -}}
address: {{ include "asg-provider.serverHost" . }}:{{ .Values.provider.ports.grpc }}
cert: /etc/asg-provider/tls/tls.crt
key: /etc/asg-provider/tls/tls.key
cacert: /etc/asg-provider/tls/ca.crt
{{- end }}
grpc_timeout: {{ .Values.autoscaler.grpcTimeout }}
{{- end -}}

{{- define "asg-provider.expander" -}}
{{- $autoscaler := .Values.autoscaler -}}
{{- $expander := $autoscaler.expander | default (ternary "least-waste" "priority,least-waste" (empty $autoscaler.priorities)) -}}
{{- if and $autoscaler.priorities (not (has "priority" (splitList "," $expander))) -}}
{{- fail "autoscaler.priorities has no effect unless autoscaler.expander includes priority" -}}
{{- end -}}
{{- $expander -}}
{{- end -}}

{{/* The last value of each flag in autoscaler.extraArgs, as a JSON map. */}}
{{- define "asg-provider.extraFlags" -}}
{{- $flags := dict -}}
{{- range include "asg-provider.extraArgs" .Values.autoscaler.extraArgs | fromJsonArray -}}
{{- $parts := splitn "=" 2 . -}}
{{- $_ := set $flags (regexFind "[a-z][a-z_-]*" $parts._0 | replace "_" "-") ($parts._1 | default "") -}}
{{- end -}}
{{- toJson $flags -}}
{{- end -}}

{{/*
The flags in autoscaler.extraArgs that the provider takes too, as a JSON list. One
that names a variable is left out: the provider lacks the variable, and would not start.
*/}}
{{- define "asg-provider.sharedFlags" -}}
{{- $names := list "scale-down-enabled" "skip-nodes-with-system-pods" "skip-nodes-with-local-storage" "skip-nodes-with-custom-controller-pods"
  "blocking-system-pod-distruption-timeout" "expendable-pods-priority-cutoff" "max-nodes-total" "cores-total" "memory-total" "gpu-total" -}}
{{- $shared := list -}}
{{- range include "asg-provider.extraArgs" .Values.autoscaler.extraArgs | fromJsonArray -}}
{{- $parts := splitn "=" 2 . -}}
{{- $flag := trimPrefix "--" $parts._0 | replace "_" "-" -}}
{{- $value := $parts._1 | default "true" -}}
{{- if and (has $flag $names) (not (contains "$(" $value)) -}}
{{- $shared = append $shared (printf "--%s=%s" $flag $value) -}}
{{- end -}}
{{- end -}}
{{- toJson $shared -}}
{{- end -}}

{{/* Refuses flags that the autoscaler would ignore in silence, or that clash with the chart's. */}}
{{- define "asg-provider.checkExtraArgs" -}}
{{- $remedies := dict
  "nodes" "use provider.nodes"
  "node-group-auto-discovery" "use provider.autoDiscovery"
  "balancing-label" "use autoscaler.balancingLabels"
  "expander" "use autoscaler.expander"
  "cloud-provider" "the chart sets it to externalgrpc"
  "cloud-config" "set AWS endpoints in provider.env" -}}
{{- range $flag, $_ := include "asg-provider.extraFlags" . | fromJson -}}
{{- with get $remedies $flag }}{{ fail (printf "remove --%s from autoscaler.extraArgs: %s" $flag .) }}{{ end -}}
{{- end -}}
{{- end -}}

{{- define "asg-provider.autoscalerArgs" -}}
{{- $autoscaler := .Values.autoscaler -}}
{{- $extraArgs := include "asg-provider.extraArgs" $autoscaler.extraArgs | fromJsonArray -}}
{{- include "asg-provider.checkExtraArgs" . -}}
- --cloud-provider=externalgrpc
- --cloud-config=/etc/asg-provider/config/cloud-config.yaml
- --namespace={{ .Release.Namespace }}
- --address=:{{ $autoscaler.port }}
{{- /* Off before 1.35. Without it, each failing group costs a whole scan interval. */}}
- --frequent-loops-enabled=true
{{- /* With the autoscaler's own 10m and 5m, a move hardly advances in a cluster that often scales up. */}}
{{- range $flag, $value := dict "scale-down-delay-after-add" "0s" "unremovable-node-recheck-timeout" "1m" }}
{{- if not (hasKey (include "asg-provider.extraFlags" $ | fromJson) $flag) }}
- --{{ $flag }}={{ $value }}
{{- end }}
{{- end }}
- --expander={{ include "asg-provider.expander" . }}
{{- with $autoscaler.nodeInfoCacheExpireTime }}
- --node-info-cache-expire-time={{ . }}
{{- end }}
- --balance-similar-node-groups={{ $autoscaler.balanceSimilarNodeGroups }}
{{- range $autoscaler.balancingLabels }}
{{ include "asg-provider.flag" (list "balancing-label" .) }}
{{- else }}
{{- range $autoscaler.balancingIgnoreLabels }}
{{ include "asg-provider.flag" (list "balancing-ignore-label" .) }}
{{- end }}
{{- end }}
{{- /* With this gate, on from 1.37, a driver can refuse nodes that have no CSINode, and externalgrpc cannot give a template one. */}}
{{- if and (ge (int (include "asg-provider.autoscalerMinor" .)) 37) (not (contains "VolumeLimitScaling" (toJson $extraArgs))) }}
- --feature-gates=VolumeLimitScaling=false
{{- end }}
{{- range $autoscaler.startupTaints }}
{{ include "asg-provider.flag" (list "startup-taint" .) }}
{{- end }}
{{- with $extraArgs }}
{{ toYaml . }}
{{- end }}
{{- end -}}
