apiVersion: v2
name: asg-provider
description: The Kubernetes Cluster Autoscaler with asg-provider, for AWS Auto Scaling groups
type: application
version: 0.1.0
home: https://github.com/asgprovider/asg-provider
