{{/* On a host network, loopback is open to the whole node. */}}
{{- define "asg-provider.usesSocket" -}}
{{- if or .Values.pod.hostNetwork (eq .Values.mode "sidecar") }}true{{ end -}}
{{- end -}}

{{/* Where commands in the pod find the server. */}}
{{- define "asg-provider.statusAddress" -}}
{{- if include "asg-provider.usesSocket" . -}}
{{ include "asg-provider.socket" . }}
{{- else -}}
127.0.0.1:{{ .Values.provider.ports.status }}
{{- end -}}
{{- end -}}

{{- define "asg-provider.providerArgs" -}}
{{- $provider := .Values.provider -}}
{{- $cluster := required "set clusterName to the name of this cluster" (trim .Values.clusterName) -}}
{{- $discovery := $provider.autoDiscovery -}}
{{- if not (or $discovery $provider.nodes) -}}
{{- $discovery = list (printf "asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/%s" $cluster) -}}
{{- end -}}
{{ include "asg-provider.flag" (list "cluster-name" $cluster) }}
{{- range $discovery }}
{{ include "asg-provider.flag" (list "node-group-auto-discovery" .) }}
{{- end }}
{{- range $provider.nodes }}
{{ include "asg-provider.flag" (list "nodes" .) }}
{{- end }}
- --metrics-address=:{{ $provider.ports.metrics }}
{{- if eq .Values.mode "sidecar" }}
- --address={{ include "asg-provider.socket" . }}
{{- if not .Values.pod.hostNetwork }}
- --address=127.0.0.1:{{ $provider.ports.grpc }}
{{- end }}
{{- else }}
- --address=:{{ $provider.ports.grpc }}
- --status-address={{ include "asg-provider.statusAddress" . }}
- --cert=/etc/asg-provider/tls/tls.crt
- --key-cert=/etc/asg-provider/tls/tls.key
- --ca-cert=/etc/asg-provider/tls/ca.crt
{{- if not .Values.standalone.tls.clientSecret }}
{{ include "asg-provider.flag" (list "allowed-client" (include "asg-provider.clientName" .)) }}
{{- end }}
{{- range .Values.standalone.tls.allowedClients }}
{{ include "asg-provider.flag" (list "allowed-client" .) }}
{{- end }}
{{- end }}
{{- range $flag, $on := dict "read-only" $provider.readOnly "sync-size-limits" $provider.syncSizeLimits "synchronous-launch" $provider.synchronousLaunch "split-zones" $provider.splitZones }}
{{- if $on }}
- --{{ $flag }}
{{- end }}
{{- end }}
{{- if $provider.groupTags }}
- --group-tags=/etc/asg-provider/group-tags/group-tags.yaml
{{- end }}
{{- with $provider.stuckLaunchTimeout }}
- --stuck-launch-timeout={{ . }}
{{- end }}
- --log-level={{ $provider.logLevel }}
- --log-format={{ $provider.logFormat }}
{{- with concat (include "asg-provider.sharedFlags" . | fromJsonArray) (include "asg-provider.extraArgs" $provider.extraArgs | fromJsonArray) }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "asg-provider.groupTagsName" -}}
{{ include "asg-provider.serverName" . }}-group-tags
{{- end -}}

{{/* A JSON list. */}}
{{- define "asg-provider.providerVolumes" -}}
{{- $volumes := (.Values.provider.volumes | default list) -}}
{{- if .Values.provider.groupTags -}}
{{- $volumes = append $volumes (dict "name" "group-tags" "configMap" (dict "name" (include "asg-provider.groupTagsName" .))) -}}
{{- end -}}
{{- if include "asg-provider.usesSocket" . -}}
{{- $volumes = prepend $volumes (dict "name" "provider-socket" "emptyDir" (dict "medium" "Memory")) -}}
{{- end -}}
{{- toJson $volumes -}}
{{- end -}}

{{- define "asg-provider.providerContainer" -}}
{{- $provider := .Values.provider -}}
{{- $mounts := ($provider.volumeMounts | default list) -}}
{{- if $provider.groupTags -}}
{{- $mounts = append $mounts (dict "name" "group-tags" "mountPath" "/etc/asg-provider/group-tags" "readOnly" true) -}}
{{- end -}}
{{- if include "asg-provider.usesSocket" . -}}
{{- $mounts = prepend $mounts (dict "name" "provider-socket" "mountPath" "/run/asg-provider") -}}
{{- end -}}
- name: provider
  image: {{ required "set provider.image to the image that you pushed with `make image IMAGE=...`" $provider.image | quote }}
  args:
    {{- include "asg-provider.providerArgs" . | nindent 4 }}
  env:
    - name: AWS_REGION
      value: {{ required "set aws.region to the region of the Auto Scaling groups" .Values.aws.region }}
    - name: ASG_PROVIDER_SERVER
      value: {{ include "asg-provider.statusAddress" . }}
    {{- with $provider.env }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with $provider.envFrom }}
  envFrom:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  ports:
    - name: provider-http
      containerPort: {{ $provider.ports.metrics }}
  {{- if eq .Values.mode "sidecar" }}
  restartPolicy: Always
  # Holds the autoscaler back until the first sync: it removes stale deletion
  # taints only once, at start. The hour allows for an AWS outage.
  startupProbe:
    httpGet: {path: /readyz, port: provider-http}
    periodSeconds: 2
    failureThreshold: 1800
  {{- else }}
  {{- $mounts = prepend $mounts (dict "name" "tls" "mountPath" "/etc/asg-provider/tls" "readOnly" true) }}
    - name: grpc
      containerPort: {{ $provider.ports.grpc }}
  readinessProbe:
    httpGet: {path: /readyz, port: provider-http}
    periodSeconds: 5
    timeoutSeconds: 3
  {{- end }}
  livenessProbe:
    httpGet: {path: /healthz, port: provider-http}
    timeoutSeconds: 5
  resources:
    {{- toYaml $provider.resources | nindent 4 }}
  {{- include "asg-provider.containerSecurity" . | nindent 2 }}
  {{- with $mounts }}
  volumeMounts:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}
