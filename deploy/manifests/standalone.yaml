# Generated from deploy/chart and deploy/values/example.yaml by `make manifests`.
---
# Source: asg-provider/templates/server.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: "asg-provider-server"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: asg-provider
      app.kubernetes.io/instance: "asg-provider"
      app.kubernetes.io/component: provider
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 8086
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: asg-provider
              app.kubernetes.io/instance: "asg-provider"
              app.kubernetes.io/component: autoscaler
    - ports:
        - port: 8087

---
# Source: asg-provider/templates/server.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "asg-provider-server"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: asg-provider
      app.kubernetes.io/instance: "asg-provider"
      app.kubernetes.io/component: provider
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
# Source: asg-provider/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "asg-provider-autoscaler"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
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
    address: asg-provider-server.kube-system.svc:8086
    cert: /etc/asg-provider/tls/tls.crt
    key: /etc/asg-provider/tls/tls.key
    cacert: /etc/asg-provider/tls/ca.crt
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
kind: ClusterRole
metadata:
  name: asg-provider-server
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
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
    name: "asg-provider-autoscaler"
    namespace: "kube-system"
---
# Source: asg-provider/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: asg-provider-server
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: asg-provider-server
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
    name: "asg-provider-autoscaler"
    namespace: "kube-system"
---
# Source: asg-provider/templates/server.yaml
apiVersion: v1
kind: Service
metadata:
  name: "asg-provider-server"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
spec:
  # A reconnecting autoscaler returns to the replica that saw its last write.
  sessionAffinity: ClientIP
  selector:
    app.kubernetes.io/name: asg-provider
    app.kubernetes.io/instance: "asg-provider"
    app.kubernetes.io/component: provider
  ports:
    - {name: grpc, port: 8086, targetPort: grpc, appProtocol: tls}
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
        checksum/cloud-config: 28e17d2f42084d59627e5fc49ceeac3be4aa104d83f7e6063730d4926b365d76
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    spec:
      serviceAccountName: "asg-provider-autoscaler"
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
            - {name: tls, mountPath: /etc/asg-provider/tls, readOnly: true}
      volumes:
        - name: cloud-config
          configMap:
            name: asg-provider-autoscaler
        - name: tls
          secret:
            secretName: "asg-provider-client-tls"

---
# Source: asg-provider/templates/server.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "asg-provider-server"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: asg-provider
      app.kubernetes.io/instance: "asg-provider"
      app.kubernetes.io/component: provider
  template:
    metadata:
      labels:
        app.kubernetes.io/component: provider
        app.kubernetes.io/instance: asg-provider
        app.kubernetes.io/name: asg-provider
    spec:
      serviceAccountName: "asg-provider"
      automountServiceAccountToken: true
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
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: provider
            app.kubernetes.io/instance: asg-provider
            app.kubernetes.io/name: asg-provider
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: provider
            app.kubernetes.io/instance: asg-provider
            app.kubernetes.io/name: asg-provider
        maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
      containers:
        - name: provider
          image: "registry.example.com/asg-provider:dev"
          args:
            - "--cluster-name=my-cluster"
            - "--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/my-cluster"
            - --metrics-address=:8087
            - --address=:8086
            - --status-address=127.0.0.1:8088
            - --cert=/etc/asg-provider/tls/tls.crt
            - --key-cert=/etc/asg-provider/tls/tls.key
            - --ca-cert=/etc/asg-provider/tls/ca.crt
            - "--allowed-client=asg-provider-autoscaler.kube-system"
            - --log-level=info
            - --log-format=json
          env:
            - name: AWS_REGION
              value: us-east-1
            - name: ASG_PROVIDER_SERVER
              value: 127.0.0.1:8088
          ports:
            - name: provider-http
              containerPort: 8087
            - name: grpc
              containerPort: 8086
          readinessProbe:
            httpGet: {path: /readyz, port: provider-http}
            periodSeconds: 5
            timeoutSeconds: 3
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
            - mountPath: /etc/asg-provider/tls
              name: tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: "asg-provider-server-tls"
---
# Source: asg-provider/templates/certificates.yaml
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: "asg-provider-authority"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
spec:
  isCA: true
  commonName: asg-provider authority
  secretName: asg-provider-authority
  duration: 87600h
  # Keeping the key at renewal keeps the certificates that it signed valid.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef:
    name: asg-provider-self-signed
---
# Source: asg-provider/templates/certificates.yaml
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: "asg-provider-server"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
spec:
  secretName: asg-provider-server-tls
  dnsNames:
    - asg-provider-server.kube-system.svc
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef:
    name: asg-provider-authority
---
# Source: asg-provider/templates/certificates.yaml
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: "asg-provider-autoscaler"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
spec:
  secretName: asg-provider-client-tls
  dnsNames:
    - asg-provider-autoscaler.kube-system
  usages: [digital signature, client auth]
  # The autoscaler reads its certificate only at start. Renewing a two-year
  # certificate after one gives every new process at least a year.
  duration: 17520h
  renewBefore: 8760h
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef:
    name: asg-provider-authority

---
# Source: asg-provider/templates/certificates.yaml
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: "asg-provider-self-signed"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
spec:
  selfSigned: {}
---
# Source: asg-provider/templates/certificates.yaml
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: "asg-provider-authority"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: asg-provider
    app.kubernetes.io/name: asg-provider
spec:
  ca:
    secretName: asg-provider-authority
