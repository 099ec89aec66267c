apiVersion: v1
kind: Namespace
metadata:
  name: openshift-autoscaler
  labels:
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    # A cluster-wide default selector would keep the pods off the infra nodes.
    openshift.io/node-selector: ""
