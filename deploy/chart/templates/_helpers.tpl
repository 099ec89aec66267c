{{/* Names. */}}
{{- define "asg-provider.autoscalerName" -}}{{ .Release.Name }}-autoscaler{{- end -}}
{{- define "asg-provider.serverName" -}}{{ .Release.Name }}-server{{- end -}}
{{- define "asg-provider.serverHost" -}}{{ include "asg-provider.serverName" . }}.{{ .Release.Namespace }}.svc{{- end -}}
{{- define "asg-provider.clientName" -}}{{ include "asg-provider.autoscalerName" . }}.{{ .Release.Namespace }}{{- end -}}
{{- define "asg-provider.serverSecret" -}}{{ .Values.standalone.tls.serverSecret | default (printf "%s-server-tls" .Release.Name) }}{{- end -}}
{{- define "asg-provider.clientSecret" -}}{{ .Values.standalone.tls.clientSecret | default (printf "%s-client-tls" .Release.Name) }}{{- end -}}
{{- define "asg-provider.awsAccount" -}}{{ .Values.serviceAccount.name | default .Release.Name }}{{- end -}}

{{- define "asg-provider.autoscalerAccount" -}}
{{- if eq .Values.mode "sidecar" }}{{ include "asg-provider.awsAccount" . }}{{ else }}{{ include "asg-provider.autoscalerName" . }}{{ end -}}
{{- end -}}

{{- define "asg-provider.labels" -}}
app.kubernetes.io/name: asg-provider
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes (list root component). */}}
{{- define "asg-provider.selector" -}}
{{ include "asg-provider.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* The metadata of a namespaced object. Takes (list root name). */}}
{{- define "asg-provider.metadata" -}}
name: {{ last . | quote }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "asg-provider.labels" (first .) | nindent 2 }}
{{- end -}}

{{/* One list item. Kubernetes would expand $(NAME) in the value. Takes (list flag value). */}}
{{- define "asg-provider.flag" -}}
- {{ printf "--%s=%s" (first .) (last . | trim | replace "$" "$$") | quote }}
{{- end -}}

{{/* What every pod spec shares. */}}
{{- define "asg-provider.podSettings" -}}
# The provider takes up to 20 s to finish its writes; as a sidecar it stops last.
terminationGracePeriodSeconds: 45
{{- range $key, $value := omit .Values.pod "labels" "annotations" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "asg-provider.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}
