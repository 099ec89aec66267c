version: v2
modules:
  - path: proto
# The autoscaler fixes every name, so buf's naming rules cannot apply.
lint:
  use: [PACKAGE_DEFINED, IMPORT_USED, COMMENT_SERVICE, COMMENT_RPC]
breaking:
  use: [WIRE]
