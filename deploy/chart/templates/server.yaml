{{- if eq .Values.mode "standalone" -}}
{{- $metadata := include "asg-provider.metadata" (list . (include "asg-provider.serverName" .)) -}}
{{- $component := list . "provider" -}}
{{- $ports := .Values.provider.ports -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata | nindent 2 }}
spec:
  replicas: {{ .Values.standalone.replicas }}
  strategy:
    {{- if .Values.pod.hostNetwork }}
    {{- include "asg-provider.replaceInPlace" . | nindent 4 }}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "asg-provider.selector" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "asg-provider.podLabels" $component | nindent 8 }}
      {{- with .Values.pod.annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "asg-provider.awsAccount" . | quote }}
      automountServiceAccountToken: true
      {{- include "asg-provider.podSettings" $component | nindent 6 }}
      containers:
        {{- include "asg-provider.providerContainer" . | nindent 8 }}
      volumes:
        - name: tls
          secret:
            secretName: {{ include "asg-provider.serverSecret" . | quote }}
        {{- with include "asg-provider.providerVolumes" . | fromJsonArray }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- $metadata | nindent 2 }}
spec:
  # A reconnecting autoscaler returns to the replica that saw its last write.
  sessionAffinity: ClientIP
  selector:
    {{- include "asg-provider.selector" $component | nindent 4 }}
  ports:
    - {name: grpc, port: {{ $ports.grpc }}, targetPort: grpc, appProtocol: tls}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- $metadata | nindent 2 }}
spec:
  {{- include "asg-provider.disruptionBudget" $component | nindent 2 }}
{{- /* A policy cannot tell a pod on the host network from its node. */}}
{{- if and .Values.standalone.networkPolicy.enabled (not .Values.pod.hostNetwork) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- $metadata | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "asg-provider.selector" $component | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: {{ $ports.grpc }}
      from:
        - podSelector:
            matchLabels:
              {{- include "asg-provider.selector" (list . "autoscaler") | nindent 14 }}
    - ports:
        - port: {{ $ports.metrics }}
      {{- with .Values.standalone.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
