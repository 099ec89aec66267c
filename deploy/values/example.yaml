# The least that the chart needs. The plain manifests are rendered from this file.
clusterName: my-cluster
aws:
  region: us-east-1
  roleArn: arn:aws:iam::111122223333:role/asg-provider
provider:
  image: registry.example.com/asg-provider:dev
