{{- $name := include "asg-provider.autoscalerName" . -}}
{{- $metadata := include "asg-provider.metadata" (list . $name) -}}
{{- $flags := include "asg-provider.extraFlags" . | fromJson -}}
{{- if .Values.serviceAccount.create -}}
{{- $annotations := deepCopy (.Values.serviceAccount.annotations | default dict) -}}
{{- with .Values.aws.roleArn }}{{ $_ := set $annotations "eks.amazonaws.com/role-arn" . }}{{ end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "asg-provider.metadata" (list . (include "asg-provider.awsAccount" .)) | nindent 2 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
{{ else if .Values.aws.roleArn -}}
{{- fail "aws.roleArn has no effect when serviceAccount.create is false: annotate your own service account" -}}
{{- end -}}
{{- if eq .Values.mode "standalone" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
---
{{ end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "asg-provider.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [namespaces, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers, services]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [get, list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceslices]
    verbs: [get, list, watch]
  {{- with .Values.autoscaler.extraRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $metadata | nindent 2 }}
rules:
  # The priority expander lists and watches every ConfigMap of the namespace.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create{{ if contains "priority" (include "asg-provider.expander" .) }}, list, watch{{ end }}]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ get $flags "status-config-map-name" | default "cluster-autoscaler-status" | quote }}]
    verbs: [get, update, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ get $flags "leader-elect-resource-name" | default "cluster-autoscaler" | quote }}]
    verbs: [get, update]
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "asg-provider.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "asg-provider.autoscalerAccount" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- /* As a sidecar, the provider has the autoscaler's rights, which include these. */}}
{{- if eq .Values.mode "standalone" }}
{{- $server := include "asg-provider.serverName" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $server }}
  labels:
    {{- include "asg-provider.labels" . | nindent 4 }}
# What moves and `explain --pending` read. Events say why a node is not drained.
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $server }}
  labels:
    {{- include "asg-provider.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $server }}
subjects:
  - kind: ServiceAccount
    name: {{ include "asg-provider.awsAccount" . | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
