# For `promtool test rules`. Each case lists every alert that fires, so a rule that
# fires for a healthy neighbour fails too.
rule_files: [../../../deploy/chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a provider that disappears
    interval: 1m
    input_series:
      - {series: 'asg_provider_ready{pod="a"}', values: 1x10 stale}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 15m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="AsgProviderAbsent"}', value: 1}

  - name: one unready replica is quiet, and two raise one alert
    interval: 1m
    input_series:
      - {series: 'asg_provider_ready{pod="a"}', values: 0x60}
      - {series: 'asg_provider_ready{pod="b"}', values: 1x29 0x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 35m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="AsgProviderNotReady"}', value: 1}

  - name: a stale snapshot
    interval: 1m
    input_series:
      - {series: asg_provider_ready, values: 1x30}
      - {series: asg_provider_snapshot_age_seconds, values: 25x9 85 25x9 85+60x9}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 12m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="AsgProviderSnapshotStale"}', value: 1}

  - name: the first denial of an essential action counts, and optional actions do not
    interval: 1m
    input_series:
      - {series: asg_provider_ready, values: 1x60}
      - {series: 'asg_provider_aws_requests_total{operation="SetDesiredCapacity",result="denied"}', values: _x20 1x40}
      - {series: 'asg_provider_aws_requests_total{operation="SetDesiredCapacity",result="ok"}', values: 0+1x60}
      - {series: 'asg_provider_aws_requests_total{operation="GetProducts",result="denied"}', values: 0+1x60}
    promql_expr_test:
      - expr: count by (alertname, operation) (ALERTS{alertstate="firing"})
        eval_time: 22m
        exp_samples:
          - {labels: '{alertname="AsgProviderAccessDenied",operation="SetDesiredCapacity"}', value: 1}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 45m, exp_samples: []}

  - name: sustained throttling and failing scale-down
    interval: 1m
    input_series:
      - {series: asg_provider_ready, values: 1x30}
      - {series: 'asg_provider_aws_throttles_total{service="autoscaling",operation="SetDesiredCapacity"}', values: 0+20x30}
      - {series: 'asg_provider_aws_throttles_total{service="ec2",operation="DescribeImages"}', values: 0+1x30}
      - {series: 'asg_provider_grpc_requests_total{method="NodeGroupDeleteNodes",code="Unavailable"}', values: 0+1x30}
      - {series: 'asg_provider_grpc_requests_total{method="NodeGroupDecreaseTargetSize",code="OK"}', values: 0+1x30}
      - {series: 'asg_provider_grpc_requests_total{method="NodeGroupDecreaseTargetSize",code="Unavailable"}', values: 0x10 1x19}
    promql_expr_test:
      - expr: count by (alertname, service, method) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="AsgProviderThrottled",service="autoscaling"}', value: 1}
          - {labels: '{alertname="AsgProviderWritesFailing",method="NodeGroupDeleteNodes"}', value: 1}

  - name: troubled groups beside healthy ones
    interval: 1m
    input_series:
      - {series: asg_provider_ready, values: 1x70}
      - {series: 'asg_provider_group_shortfall{group="short",pod="a"}', values: 2x70}
      - {series: 'asg_provider_group_shortfall{group="short",pod="b"}', values: 2x70}
      - {series: 'asg_provider_group_shortfall{group="fine"}', values: 0x65 3x4}
      - {series: 'asg_provider_group_launch_failures_total{group="broken",reason="configuration"}', values: _x60 1x10}
      - {series: 'asg_provider_group_launch_failures_total{group="mended",reason="quota"}', values: 4x70}
      - {series: 'asg_provider_group_launch_failures_total{group="spot",reason="capacity"}', values: 0+1x70}
      - {series: cluster_autoscaler_unschedulable_pods_count, values: 0x70}
      - {series: 'asg_provider_group_stuck_instances{group="hooked"}', values: 1x70}
      - {series: 'asg_provider_group_stuck_instances{group="fine"}', values: 0x70}
      - {series: 'asg_provider_group_held{group="weighted"}', values: 1x70}
      - {series: 'asg_provider_group_held{group="fine"}', values: 0x70}
      - {series: 'asg_provider_group_template_available{group="broken"}', values: 0x70}
      - {series: 'asg_provider_group_template_available{group="fine"}', values: 1x70}
      - {series: 'asg_provider_group_template_problems{group="typo"}', values: 2x70}
      - {series: 'asg_provider_group_template_problems{group="fine"}', values: 0x70}
      - {series: 'asg_provider_group_min_size{group="full"}', values: 0x70}
      - {series: 'asg_provider_group_target_size{group="full"}', values: 5x70}
      - {series: 'asg_provider_group_max_size{group="full"}', values: 5x70}
      - {series: 'asg_provider_group_min_size{group="fixed"}', values: 3x70}
      - {series: 'asg_provider_group_target_size{group="fixed"}', values: 3x70}
      - {series: 'asg_provider_group_max_size{group="fixed"}', values: 3x70}
      - {series: 'asg_provider_group_min_size{group="fine"}', values: 0x70}
      - {series: 'asg_provider_group_instances_without_node{group="lost"}', values: 0x64 1x6}
      - {series: 'asg_provider_group_instances_without_node{group="slow"}', values: 0x66 1x4}
      - {series: 'asg_provider_group_target_size{group="fine"}', values: 4x70}
      - {series: 'asg_provider_group_max_size{group="fine"}', values: 5x70}
    promql_expr_test:
      - expr: count by (alertname, group) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="AsgProviderGroupShort",group="short"}', value: 1}
          - {labels: '{alertname="AsgProviderLaunchesFailing",group="broken"}', value: 1}
          - {labels: '{alertname="AsgProviderInstancesStuck",group="hooked"}', value: 1}
          - {labels: '{alertname="AsgProviderInstancesWithoutNode",group="lost"}', value: 1}
          - {labels: '{alertname="AsgProviderGroupHeld",group="weighted"}', value: 1}
          - {labels: '{alertname="AsgProviderTemplateMissing",group="broken"}', value: 1}
          - {labels: '{alertname="AsgProviderTemplateProblems",group="typo"}', value: 1}
          - {labels: '{alertname="AsgProviderGroupAtMaximum",group="full"}', value: 1}

  - name: a certificate with six days left, and an authority with eight
    interval: 1m
    input_series:
      - {series: asg_provider_ready, values: 1x20}
      - {series: 'asg_provider_certificate_expiry_timestamp_seconds{certificate="server"}', values: 518400x20}
      - {series: 'asg_provider_certificate_expiry_timestamp_seconds{certificate="authority"}', values: 691200x20}
    alert_rule_test:
      - alertname: AsgProviderCertificateExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, certificate: server}
            exp_annotations:
              summary: The server certificate expires within a week.
              description: Renew it; the provider needs no restart.

  - name: a shortage fires through the autoscaler's longest backoff, while pods wait
    interval: 1m
    input_series:
      - {series: asg_provider_ready, values: 1x200}
      # Failures at 1, 6, 17, 38, 69, 100 and 131 minutes.
      - {series: 'asg_provider_group_launch_failures_total{namespace="waiting",group="gpu",reason="capacity"}', values: 0 1x4 2x10 3x20 4x30 5x30 6x30 7x60}
      - {series: 'asg_provider_group_launch_failures_total{namespace="waiting",group="once",reason="capacity"}', values: 0 3x190}
      - {series: 'cluster_autoscaler_unschedulable_pods_count{namespace="waiting",type="unschedulable"}', values: 3x140 0x50}
      - {series: 'cluster_autoscaler_unschedulable_pods_count{namespace="waiting",type="scheduler_unprocessed"}', values: 0x190}
      - {series: 'asg_provider_group_launch_failures_total{namespace="fallback",group="spot",reason="capacity"}', values: 0+1x190}
      - {series: 'cluster_autoscaler_unschedulable_pods_count{namespace="fallback",type="unschedulable"}', values: 0x20 9x3 0x170}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 20m, exp_samples: []}
      - expr: count by (alertname, group) (count_over_time(ALERTS{alertstate="firing"}[3h]) >= 120)
        eval_time: 180m
        exp_samples:
          - {labels: '{alertname="AsgProviderCapacityShortage",group="gpu"}', value: 1}
      - {expr: 'count_over_time(ALERTS{alertstate="firing",group!="gpu"}[3h])', eval_time: 180m, exp_samples: []}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 142m, exp_samples: []}

  - name: a shortage fires where the autoscaler is not scraped
    interval: 1m
    input_series:
      - {series: asg_provider_ready, values: 1x30}
      - {series: 'asg_provider_group_launch_failures_total{group="gpu",reason="capacity"}', values: 0 1x4 2x10 3x20}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="AsgProviderCapacityShortage"}', value: 1}

  - name: a fence that stays up, beside ones that come and go
    interval: 1m
    input_series:
      - {series: asg_provider_ready, values: 1x30}
      - {series: 'asg_provider_group_fence_age_seconds{group="stuck",pod="a"}', values: 0+60x20 0x9}
      - {series: 'asg_provider_group_fence_age_seconds{group="stuck",pod="b"}', values: 0+60x20 0x9}
      - {series: 'asg_provider_group_fence_age_seconds{group="busy"}', values: 0+60x4 0 0+60x4 0 0+60x7 0x9}
      - {series: 'asg_provider_group_fence_blocked{group="busy",reason="resuming would lose a node"}', values: _x5 1 stale}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 10m, exp_samples: []}
      - expr: count by (alertname, group) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples:
          - {labels: '{alertname="AsgProviderFenceStuck",group="stuck"}', value: 1}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 23m, exp_samples: []}

  - name: a fence whose process restarts every minute
    interval: 30s
    input_series:
      - {series: 'asg_provider_group_fence_age_seconds{group="g"}', values: 570 stale 630 stale 690 stale 750 stale 810 stale 870}
    promql_expr_test:
      - expr: count by (group) (ALERTS{alertname="AsgProviderFenceStuck",alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{group="g"}', value: 1}

  - name: a refused resume, and unfenced writes, from the first
    interval: 1m
    input_series:
      - {series: asg_provider_ready, values: 1x140}
      - {series: 'asg_provider_group_fence_blocked{group="denied",reason="resuming is denied"}', values: _x65 1 stale _ 1 stale _ 1 stale}
      - {series: 'asg_provider_group_unfenced_writes_total{group="unfenced"}', values: 0x69 1x70}
      - {series: 'asg_provider_group_unfenced_writes_total{group="just-started"}', values: _x70 1x70}
      - {series: 'asg_provider_group_unfenced_writes_total{group="fine"}', values: 0x140}
    promql_expr_test:
      - expr: count by (alertname, group, reason) (ALERTS{alertstate="firing"})
        eval_time: 72m
        exp_samples:
          - {labels: '{alertname="AsgProviderFenceCannotBeLifted",group="denied",reason="resuming is denied"}', value: 1}
          - {labels: '{alertname="AsgProviderUnfencedWrites",group="unfenced"}', value: 1}
          - {labels: '{alertname="AsgProviderUnfencedWrites",group="just-started"}', value: 1}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 135m, exp_samples: []}

  - name: a move that stays stuck, seen by the replica in charge alone
    interval: 1m
    input_series:
      - {series: 'asg_provider_move_stuck{group="stuck",pod="a"}', values: 1x90}
      - {series: 'asg_provider_move_stuck{group="stuck",pod="b"}', values: 0x90}
      - {series: 'asg_provider_move_stuck{group="freed",pod="a"}', values: 1x50 0x40}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing",group!=""})', eval_time: 55m, exp_samples: []}
      - expr: count by (alertname, group) (ALERTS{alertstate="firing",group!=""})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="AsgProviderMoveStuck",group="stuck"}', value: 1}
