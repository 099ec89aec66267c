# sidecar: the provider runs in the autoscaler's pod and listens on a Unix socket.
# standalone: it has its own Deployment and AWS role, behind mutual TLS.
mode: sidecar

# Required. Groups that belong to another cluster are never managed.
clusterName: ""

# The start of every object's name. Empty means the release's name.
fullnameOverride: ""
# Labels for the chart's objects and pods. Selectors leave them out.
commonLabels: {}

aws:
  # Required.
  region: ""
  # The IAM role for IRSA. Leave it empty for Pod Identity.
  roleArn: ""

provider:
  # Required: the image that you pushed with `make image IMAGE=...`.
  image: ""
  # Each entry is one --node-group-auto-discovery flag. When this and `nodes` are
  # both empty, a group needs the tags k8s.io/cluster-autoscaler/enabled and
  # k8s.io/cluster-autoscaler/<clusterName>.
  autoDiscovery: []
  # Each entry is one --nodes flag, as "MIN:MAX:NAME".
  nodes: []
  # Further tags for the groups whose names match; see docs/templates.md. Quote
  # the values of labels. A change needs no restart.
  #   - match: ^eks-gpu-
  #     tags:
  #       k8s.io/cluster-autoscaler/node-template/resources/nvidia.com/gpu: 4
  groupTags: []
  readOnly: false
  syncSizeLimits: false
  synchronousLaunch: false
  splitZones: false
  # Empty keeps the provider's default.
  stuckLaunchTimeout: ""
  logLevel: info
  logFormat: json
  ports:
    grpc: 8086
    metrics: 8087
    # Standalone mode only: `provider-server status`, on loopback.
    status: 8088
  # A list or a map, like autoscaler.extraArgs.
  extraArgs:
  env: []
  envFrom: []
  # For a private CA bundle or an AWS configuration file.
  volumes: []
  volumeMounts: []
  # Enough for about 2,500 nodes, and for a command run beside the server. CPU
  # grows by some 40m for each 1,000 nodes.
  resources:
    requests:
      cpu: 100m
      memory: 128Mi

autoscaler:
  # Empty takes, from `repository`, the release that matches the cluster's minor version.
  image: ""
  repository: registry.k8s.io/autoscaling/cluster-autoscaler
  # Two or more get a disruption budget, and are spread over nodes and zones.
  replicas: 1
  # Metrics and the health check.
  port: 8085
  # Empty means least-waste, or priority,least-waste when `priorities` is set.
  expander: ""
  # Patterns of group names by priority, highest first. For example:
  #   50: [".*-spot-.*"]
  #   10: [".*"]
  priorities: {}
  balanceSimilarNodeGroups: false
  # When set, groups are similar if these labels agree, and nothing else is compared.
  balancingLabels: []
  # Otherwise these are ignored, as they are under --cloud-provider=aws.
  balancingIgnoreLabels:
    - alpha.eksctl.io/instance-id
    - alpha.eksctl.io/nodegroup-name
    - eks.amazonaws.com/nodegroup
    - k8s.amazonaws.com/eniConfig
    - lifecycle
    - topology.ebs.csi.aws.com/zone
    - topology.k8s.aws/zone-id
  # How long an emptied group is modelled on its last node. Empty keeps the
  # autoscaler's ten years; the provider makes it forget when the template changes.
  nodeInfoCacheExpireTime: ""
  # The deadline of each call. The autoscaler's own 5s leaves a throttled write
  # little room to retry.
  grpcTimeout: 15s
  # Keys of taints that a node sheds once it is ready, such as node.cilium.io/agent-not-ready.
  startupTaints: []
  # A list of flags, or a map, which merges across values files. In a map, a list
  # repeats the flag and null drops it. For example:
  #   scale-down-unneeded-time: 5m
  #   status-taint: [example.com/a, example.com/b]
  # The Role follows leader-elect-resource-name and status-config-map-name. The provider
  # is given the flags that bear on moves; see docs/moves.md. Unless you set them,
  # scale-down-delay-after-add is 0s and unremovable-node-recheck-timeout is 1m.
  extraArgs:
  env: []
  volumes: []
  volumeMounts: []
  # Further ClusterRole rules, for optional features such as ProvisioningRequests.
  extraRules: []
  # Memory grows with the number of pods in the cluster.
  resources:
    requests:
      cpu: 100m
      memory: 600Mi

standalone:
  replicas: 2
  tls:
    # Existing Secrets, each with tls.crt, tls.key and ca.crt. When both are empty,
    # cert-manager issues them.
    serverSecret: ""
    clientSecret: ""
    # A cert-manager issuer that fills in ca.crt. Empty creates a private authority.
    issuerRef: {}
    # Common names, DNS names or URIs that may connect. A client certificate from
    # cert-manager is added. An empty list admits all that the authority signed.
    allowedClients: []
  networkPolicy:
    enabled: true
    # NetworkPolicy peers that may read metrics. Empty admits all.
    metricsFrom: []

# The account that holds the AWS role: the pod's in sidecar mode, the provider's
# in standalone mode. Its default name is fullnameOverride, or the release's.
serviceAccount:
  create: true
  name: ""
  annotations: {}

# Settings of every pod.
pod:
  labels: {}
  annotations: {}
  imagePullSecrets: []
  priorityClassName: system-cluster-critical
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  # These replace the chart's own. One with no labelSelector gets its Deployment's.
  topologySpreadConstraints: []
  # The ports above are then the node's, and plaintext is served on the socket alone.
  hostNetwork: false
  # In sidecar mode, Default lets the pod work while the cluster's DNS is down.
  dnsPolicy: ""
  dnsConfig: {}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    seccompProfile:
      type: RuntimeDefault

monitoring:
  # These two need the Prometheus Operator.
  podMonitor: false
  rules: false
  # A ConfigMap that Grafana's dashboard sidecar picks up.
  dashboard: false
  # Labels by which your Prometheus selects monitors and rules.
  labels: {}

# Further objects, each a map or a string. They are Helm templates.
extraObjects: []
