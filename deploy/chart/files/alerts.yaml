# Replicas are merged, so that one fault raises one alert. A counter's first event
# creates its series, which increase() does not see; `unless ... offset` does.
groups:
  - name: asg-provider
    rules:
      - alert: AsgProviderAbsent
        expr: absent(asg_provider_ready)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No provider is being scraped."
          description: The cluster may not be scaling. Check the provider's pod and its PodMonitor.
      - alert: AsgProviderNotReady
        expr: max without (instance, pod) (asg_provider_ready) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No replica of the provider is ready."
          description: The cluster cannot scale. The provider's log says why it cannot read its groups.
      - alert: AsgProviderSnapshotStale
        expr: max without (instance, pod) (asg_provider_snapshot_age_seconds) > 120
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The provider cannot read its groups from AWS."
          description: At five minutes it pauses the autoscaler. Check AWS's status, the network and the role.
      - alert: AsgProviderAccessDenied
        expr: |
          sum without (instance, pod) (
            increase(asg_provider_aws_requests_total{result="denied",operation=~"DescribeAutoScalingGroups|SetDesiredCapacity|TerminateInstanceInAutoScalingGroup"}[15m]) > 0
            or (asg_provider_aws_requests_total{result="denied",operation=~"DescribeAutoScalingGroups|SetDesiredCapacity|TerminateInstanceInAutoScalingGroup"} > 0 unless asg_provider_aws_requests_total{result="denied",operation=~"DescribeAutoScalingGroups|SetDesiredCapacity|TerminateInstanceInAutoScalingGroup"} offset 15m)
          )
        labels: {severity: critical}
        annotations:
          summary: "AWS denies {{ $labels.operation }}."
          description: Scaling needs this action. Check the IAM policy and the tag that its condition asks for.
      - alert: AsgProviderThrottled
        expr: sum without (instance, pod, operation) (rate(asg_provider_aws_throttles_total[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "AWS throttles calls to {{ $labels.service }}."
          description: Scaling slows down. Look for other heavy callers in this account and region.
      - alert: AsgProviderWritesFailing
        expr: sum without (instance, pod, code) (increase(asg_provider_grpc_requests_total{method=~"NodeGroupDeleteNodes|NodeGroupDecreaseTargetSize",code!="OK"}[30m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.method }} keeps failing."
          description: Unneeded capacity stays. The provider's log gives the reason for each refusal.
      - alert: AsgProviderGroupShort
        expr: max without (instance, pod) (asg_provider_group_shortfall) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} has fewer instances than its target."
          description: AWS is not filling it. Run provider-server status for the last launch failure.
      # The autoscaler gives up a failed launch at once, so no group stays short, and
      # it tries again at least every 30 minutes. A shortage that another group makes
      # up for leaves no pod waiting.
      - alert: AsgProviderCapacityShortage
        expr: |
          sum without (instance, pod, reason) (changes(asg_provider_group_launch_failures_total{reason="capacity"}[70m])) >= 2
          unless on (cluster, namespace) sum by (cluster, namespace) (cluster_autoscaler_unschedulable_pods_count) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "AWS keeps having no capacity for {{ $labels.group }}, and pods wait."
          description: Run provider-server status for AWS's reason. Add instance types, zones or a group to fall back to.
      - alert: AsgProviderLaunchesFailing
        expr: |
          sum without (instance, pod) (
            increase(asg_provider_group_launch_failures_total{reason!="capacity"}[1h]) > 0
            or (asg_provider_group_launch_failures_total{reason!="capacity"} > 0 unless asg_provider_group_launch_failures_total{reason!="capacity"} offset 1h)
          )
        labels: {severity: warning}
        annotations:
          summary: "Launches fail in {{ $labels.group }} ({{ $labels.reason }})."
          description: Unlike a capacity shortage, this seldom clears by itself. Run provider-server check.
      - alert: AsgProviderInstancesStuck
        expr: max without (instance, pod) (asg_provider_group_stuck_instances) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Instances of {{ $labels.group }} are stuck launching."
          description: Check whatever should complete the group's launch lifecycle hook.
      # This fires after ten minutes. At 15 the autoscaler ends the instance, unless the group is at its minimum.
      - alert: AsgProviderInstancesWithoutNode
        expr: max without (instance, pod) (asg_provider_group_instances_without_node) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Instances of {{ $labels.group }} are in service and have no Node."
          description: Run provider-server status for their ids. Check their console output, the node role's access to the cluster, and the route to the API server.
      - alert: AsgProviderGroupHeld
        expr: max without (instance, pod) (asg_provider_group_held) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} is held at its size."
          description: The provider cannot scale it safely. Run provider-server check for the reason.
      # A fence takes new writes for three minutes at most, and a dead process's is taken over in two.
      - alert: AsgProviderFenceStuck
        # The range bridges restarts, during which there is no sample.
        expr: max without (instance, pod) (max_over_time(asg_provider_group_fence_age_seconds[90s])) > 600
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The fence on {{ $labels.group }} has stood for over ten minutes."
          description: While Terminate is suspended, AWS replaces no unhealthy instance. Run provider-server status.
      - alert: AsgProviderFenceCannotBeLifted
        # Replicas take turns at such a fence, and each holds it for a while before it tries.
        expr: max without (instance, pod) (max_over_time(asg_provider_group_fence_blocked[3m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The fence on {{ $labels.group }} cannot be lifted: {{ $labels.reason }}."
          description: Terminate stays suspended, so unhealthy instances stay too. If resuming is denied, allow ResumeProcesses. If it would lose a node, raise the group's maximum, or allow SetDesiredCapacity.
      - alert: AsgProviderUnfencedWrites
        expr: |
          sum without (instance, pod) (
            increase(asg_provider_group_unfenced_writes_total[1h]) > 0
            or (asg_provider_group_unfenced_writes_total > 0 unless asg_provider_group_unfenced_writes_total offset 1h)
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} was resized without its fence."
          description: A late launch could then make AWS end a running node. The provider's log says why; usually the role lacks SuspendProcesses.
      - alert: AsgProviderGroupAtMaximum
        expr: max without (instance, pod) (asg_provider_group_target_size >= asg_provider_group_max_size > asg_provider_group_min_size)
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.group }} is at its maximum size."
          description: Pods that need this group will wait. Raise its maximum if that is not intended, unless provider-server status shows it as capped.
      - alert: AsgProviderMoveStuck
        expr: max without (instance, pod) (asg_provider_move_stuck) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The old nodes of {{ $labels.group }} have not been able to go for an hour."
          description: Run provider-server status, which names the nodes, the pods and the reasons.
      - alert: AsgProviderTemplateMissing
        expr: min without (instance, pod) (asg_provider_group_template_available) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} cannot scale up from zero."
          description: Its nodes cannot be predicted. Run provider-server explain on the group.
      - alert: AsgProviderTemplateProblems
        expr: max without (instance, pod) (asg_provider_group_template_problems) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Some settings of {{ $labels.group }} are not understood."
          description: Its predicted node may be wrong. Run provider-server explain on the group.
      - alert: AsgProviderCertificateExpiring
        expr: min without (instance, pod) (asg_provider_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.certificate }} certificate expires within a week."
          description: Renew it; the provider needs no restart.
