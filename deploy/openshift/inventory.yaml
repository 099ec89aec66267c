# One host per cluster. Commands run on the machine that runs the playbook.
all:
  children:
    clusters:
      hosts:
        my-cluster:
          kubeconfig: ~/.kube/config
          # Any values of the chart. They are laid over values.yaml.
          chart_values:
            clusterName: my-cluster
            aws:
              region: us-east-1
              roleArn: arn:aws:iam::111122223333:role/asg-provider
            provider:
              image: registry.example.com/asg-provider:dev
