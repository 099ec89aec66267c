# Values for OpenShift and OKD, for the openshift-autoscaler namespace.
pod:
  nodeSelector:
    node-role.kubernetes.io/infra: ""
  tolerations:
    - key: node-role.kubernetes.io/infra
      operator: Exists
  # The restricted security context constraint assigns ids from the namespace's
  # range, and refuses a pod that asks for others.
  securityContext:
    runAsUser: null
    runAsGroup: null
