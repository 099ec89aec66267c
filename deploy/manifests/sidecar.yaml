# Generated from deploy/chart and deploy/values/example.yaml by `make manifests`.
---
# Source: asg-provider/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "asg-provider"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/asg-provider
---
# Source: asg-provider/templates/autoscaler.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: "asg-provider-autoscaler"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
data:
  cloud-config.yaml: |
    address: unix:///run/asg-provider/grpc.sock
    grpc_timeout: 15s
---
# Source: asg-provider/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: asg-provider-autoscaler
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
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
---
# Source: asg-provider/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: asg-provider-autoscaler
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: asg-provider-autoscaler
subjects:
  - kind: ServiceAccount
    name: "asg-provider"
    namespace: "kube-system"
---
# Source: asg-provider/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "asg-provider-autoscaler"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
rules:
  # The priority expander lists and watches every ConfigMap of the namespace.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["cluster-autoscaler-status"]
    verbs: [get, update, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["cluster-autoscaler"]
    verbs: [get, update]
---
# Source: asg-provider/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: asg-provider-autoscaler
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: asg-provider-autoscaler
subjects:
  - kind: ServiceAccount
    name: "asg-provider"
    namespace: "kube-system"

---
# Source: asg-provider/templates/autoscaler.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "asg-provider-autoscaler"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: asg-provider
      app.kubernetes.io/instance: "asg-provider"
      app.kubernetes.io/component: autoscaler
  template:
    metadata:
      labels:
        app.kubernetes.io/component: autoscaler
        app.kubernetes.io/instance: asg-provider
        app.kubernetes.io/name: asg-provider
      annotations:
        checksum/cloud-config: a99bdc67bbd7a3313e67f96bf61f3e544c23a3bf3ec940439adca50f306a8a4e
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    spec:
      serviceAccountName: "asg-provider"
      # The provider takes up to 20 s to finish its writes; as a sidecar it stops last.
      terminationGracePeriodSeconds: 45
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: system-cluster-critical
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: provider
          image: "registry.example.com/asg-provider:dev"
          args:
            - "--cluster-name=my-cluster"
            - "--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/my-cluster"
            - --metrics-address=:8087
            - --address=unix:///run/asg-provider/grpc.sock
            - --address=127.0.0.1:8086
            - --log-level=info
            - --log-format=json
          env:
            - name: AWS_REGION
              value: us-east-1
            - name: ASG_PROVIDER_SERVER
              value: unix:///run/asg-provider/grpc.sock
          ports:
            - name: provider-http
              containerPort: 8087
          restartPolicy: Always
          # Holds the autoscaler back until the first sync: it removes stale deletion
          # taints only once, at start. The hour allows for an AWS outage.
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
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - mountPath: /run/asg-provider
              name: provider-socket
      containers:
        - name: autoscaler
          image: "registry.k8s.io/autoscaling/cluster-autoscaler:v1.36.1"
          command: [/cluster-autoscaler]
          args:
            - --cloud-provider=externalgrpc
            - --cloud-config=/etc/asg-provider/config/cloud-config.yaml
            - --namespace=kube-system
            - --address=:8085
            - --frequent-loops-enabled=true
            - --scale-down-delay-after-add=0s
            - --unremovable-node-recheck-timeout=1m
            - --expander=least-waste
            - --balance-similar-node-groups=false
            - "--balancing-ignore-label=alpha.eksctl.io/instance-id"
            - "--balancing-ignore-label=alpha.eksctl.io/nodegroup-name"
            - "--balancing-ignore-label=eks.amazonaws.com/nodegroup"
            - "--balancing-ignore-label=k8s.amazonaws.com/eniConfig"
            - "--balancing-ignore-label=lifecycle"
            - "--balancing-ignore-label=topology.ebs.csi.aws.com/zone"
            - "--balancing-ignore-label=topology.k8s.aws/zone-id"
          ports:
            - name: autoscaler-http
              containerPort: 8085
          livenessProbe:
            httpGet: {path: /health-check, port: autoscaler-http}
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 600Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: cloud-config, mountPath: /etc/asg-provider/config, readOnly: true}
            - {name: provider-socket, mountPath: /run/asg-provider, readOnly: true}
      volumes:
        - name: cloud-config
          configMap:
            name: asg-provider-autoscaler
        - emptyDir:
            medium: Memory
          name: provider-socket
