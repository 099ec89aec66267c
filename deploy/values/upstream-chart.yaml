# Values for the Kubernetes project's cluster-autoscaler chart (9.58.0), not for
# ours. They add the provider as a sidecar. Replace my-cluster, the region, the
# role and the provider's image.
cloudProvider: externalgrpc

# Unused by externalgrpc, but without it that chart renders no Deployment.
autoDiscovery:
  clusterName: my-cluster

image:
  tag: v1.36.1

rbac:
  serviceAccount:
    annotations:
      eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/asg-provider

extraArgs:
  cloud-config: /etc/asg-provider/config/cloud-config.yaml
  frequent-loops-enabled: "true"
  # Moves need these two. If you add flags that limit draining or the cluster's
  # size, give them to the provider too; see docs/moves.md.
  scale-down-delay-after-add: 0s
  unremovable-node-recheck-timeout: 1m
  # That chart drops the suffix after "_", which is how a flag is repeated.
  balancing-ignore-label_1: alpha.eksctl.io/instance-id
  balancing-ignore-label_2: alpha.eksctl.io/nodegroup-name
  balancing-ignore-label_3: eks.amazonaws.com/nodegroup
  balancing-ignore-label_4: k8s.amazonaws.com/eniConfig
  balancing-ignore-label_5: lifecycle
  balancing-ignore-label_6: topology.ebs.csi.aws.com/zone
  balancing-ignore-label_7: topology.k8s.aws/zone-id

securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

containerSecurityContext: &hardened
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

initContainers:
  - name: provider
    image: registry.example.com/asg-provider:dev
    restartPolicy: Always
    args:
      - --cluster-name=my-cluster
      - --node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/my-cluster
      - --address=unix:///run/asg-provider/grpc.sock
      - --address=127.0.0.1:8086
      - --metrics-address=:8087
    env:
      - name: AWS_REGION
        value: us-east-1
      - name: ASG_PROVIDER_SERVER
        value: unix:///run/asg-provider/grpc.sock
    ports:
      - name: provider-http
        containerPort: 8087
    # Holds the autoscaler back until the first sync; the hour allows for an AWS outage.
    startupProbe:
      httpGet: {path: /readyz, port: provider-http}
      periodSeconds: 2
      failureThreshold: 1800
    livenessProbe:
      httpGet: {path: /healthz, port: provider-http}
      timeoutSeconds: 5
    resources:
      requests:
        cpu: 100m
        memory: 128Mi
    securityContext: *hardened
    volumeMounts:
      - {name: provider-socket, mountPath: /run/asg-provider}

extraVolumes:
  - {name: provider-socket, emptyDir: {medium: Memory}}
  - name: cloud-config
    configMap:
      name: asg-provider-cloud-config

extraVolumeMounts:
  - {name: provider-socket, mountPath: /run/asg-provider, readOnly: true}
  - {name: cloud-config, mountPath: /etc/asg-provider/config, readOnly: true}

extraObjects:
  - apiVersion: v1
    kind: ConfigMap
    metadata:
      name: asg-provider-cloud-config
      namespace: "{{ .Release.Namespace }}"
    data:
      cloud-config.yaml: |
        address: unix:///run/asg-provider/grpc.sock
        grpc_timeout: 15s
