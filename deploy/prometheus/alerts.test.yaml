# promtool test rules alerts.test.yaml
# Samples are a minute apart. Each alert has a case that fires, and a series or a time at which it must not.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: one node goes down, and then the other
    interval: 1m
    input_series:
      - { series: 'up{job="wasmill", instance="a"}', values: 1 0x20 }
      - { series: 'up{job="wasmill", instance="b"}', values: 1x9 0x11 }
      - { series: 'up{job="other", instance="c"}', values: 0x21 }
    alert_rule_test:
      - { eval_time: 5m, alertname: WasmillNodeDown }
      - eval_time: 6m
        alertname: WasmillNodeDown
        exp_alerts:
          - exp_labels: { severity: warning, job: wasmill, instance: a }
            exp_annotations: { summary: "a does not answer, or refuses the token." }
      - { eval_time: 14m, alertname: WasmillNoNodes }
      - eval_time: 15m
        alertname: WasmillNoNodes
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: No node answers. }

  - name: a short outage is let pass, and a long one is not
    interval: 1m
    input_series:
      - { series: 'wasmill_control_connected{instance="a"}', values: 0x10 }
      - { series: 'wasmill_control_connected{instance="b"}', values: 1x7 0x2 }
      - { series: 'wasmill_ready{instance="a", subscription="s"}', values: 0x10 }
      - { series: 'wasmill_ready{instance="b", subscription="s"}', values: 1x7 0x2 }
      - { series: 'wasmill_probing{instance="a", subscription="s"}', values: 1x10 }
      - { series: 'wasmill_probing{instance="a", subscription="brief"}', values: 0x7 1x2 }
    alert_rule_test:
      - eval_time: 10m
        alertname: WasmillControlLost
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a cannot use the control topics, so commands do not reach it." }
      - eval_time: 10m
        alertname: WasmillNotReady
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, subscription: s }
            exp_annotations: { summary: "s is out of its group, or cut off from Kafka, on a." }
      - eval_time: 10m
        alertname: WasmillHandlerUnavailable
        exp_alerts:
          - exp_labels: { severity: warning, subscription: s }
            exp_annotations: { summary: Something that s needs is down. }

  - name: a new leader or a new owner does not restart the clock
    interval: 1m
    input_series:
      - { series: 'wasmill_workload_missing_places{instance="a"}', values: 2x4 0x5 }
      - { series: 'wasmill_workload_missing_places{instance="b"}', values: 0x4 2x5 }
      - { series: 'wasmill_partition_stuck{instance="a", subscription="s", topic="t", partition="3"}', values: 1x2 stale }
      - { series: 'wasmill_partition_stuck{instance="b", subscription="s", topic="t", partition="3"}', values: _x3 1x2 }
      - { series: 'wasmill_partition_stuck{instance="b", subscription="s", topic="t", partition="4"}', values: 0x5 }
    alert_rule_test:
      - { eval_time: 9m, alertname: WasmillNoRoom }
      - eval_time: 10m
        alertname: WasmillNoRoom
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: The plan has 2 places that no node has room for. }
      - eval_time: 5m
        alertname: WasmillPartitionStuck
        exp_alerts:
          - exp_labels: { severity: critical, subscription: s, topic: t, partition: "3" }
            exp_annotations: { summary: s is stuck on t/3. }

  - name: a subscription that is idle, paused or slow is not stalled
    interval: 1m
    input_series:
      - { series: 'wasmill_lag{subscription="s", partition="0"}', values: 5x20 }
      - { series: 'wasmill_partition_paused{subscription="s", partition="0"}', values: 0x20 }
      - { series: 'wasmill_messages_total{subscription="s", outcome="done"}', values: 7x20 }
      - { series: 'wasmill_lag{subscription="idle", partition="0"}', values: 0x20 }
      - { series: 'wasmill_messages_total{subscription="idle", outcome="done"}', values: 7x20 }
      - { series: 'wasmill_lag{subscription="paused", partition="0"}', values: 5x20 }
      - { series: 'wasmill_partition_paused{subscription="paused", partition="0"}', values: 1x20 }
      - { series: 'wasmill_messages_total{subscription="paused", outcome="done"}', values: 7x20 }
      - { series: 'wasmill_lag{subscription="slow", partition="0"}', values: 5x20 }
      - { series: 'wasmill_messages_total{subscription="slow", outcome="done"}', values: 0+1x20 }
    alert_rule_test:
      - eval_time: 20m
        alertname: WasmillStalled
        exp_alerts:
          - exp_labels: { severity: critical, subscription: s }
            exp_annotations: { summary: "s has messages waiting, and finishes none." }

  - name: a lag must be both large and growing
    interval: 1m
    input_series:
      - { series: 'wasmill_committed_lag{subscription="s", partition="0"}', values: 600+50x45 }
      - { series: 'wasmill_committed_lag{subscription="s", partition="1"}', values: 600x45 }
      - { series: 'wasmill_committed_lag{subscription="small", partition="0"}', values: 0+10x45 }
      - { series: 'wasmill_committed_lag{subscription="catching-up", partition="0"}', values: 90000-100x45 }
    alert_rule_test:
      - { eval_time: 29m, alertname: WasmillFallingBehind }
      - eval_time: 35m
        alertname: WasmillFallingBehind
        exp_alerts:
          - exp_labels: { severity: warning, subscription: s }
            exp_annotations: { summary: The lag of s keeps growing. }

  - name: one dead letter fires for a while
    interval: 1m
    input_series:
      - { series: 'wasmill_messages_total{subscription="s", outcome="done"}', values: 0+100x20 }
      - { series: 'wasmill_messages_total{subscription="s", outcome="dead_lettered"}', values: 0x4 1x15 }
      - { series: 'wasmill_messages_total{subscription="s", outcome="skipped"}', values: 0x20 }
    alert_rule_test:
      - { eval_time: 4m, alertname: WasmillMessagesGivenUp }
      - eval_time: 5m
        alertname: WasmillMessagesGivenUp
        exp_alerts:
          - exp_labels: { severity: warning, subscription: s, outcome: dead_lettered }
            exp_annotations: { summary: Messages of s ended as dead_lettered. }
      - { eval_time: 20m, alertname: WasmillMessagesGivenUp }

  - name: lost offsets are seen even if the first sample has them
    interval: 1m
    input_series:
      - { series: 'wasmill_offsets_lost_total{subscription="running"}', values: 0x69 9x80 }
      - { series: 'wasmill_offsets_lost_total{subscription="restarted"}', values: _x70 9x80 }
      - { series: 'wasmill_offsets_lost_total{subscription="sound"}', values: _x70 0x80 }
    alert_rule_test:
      - { eval_time: 69m, alertname: WasmillOffsetsLost }
      - eval_time: 71m
        alertname: WasmillOffsetsLost
        exp_alerts:
          - exp_labels: { severity: critical, subscription: running }
            exp_annotations: { summary: Kafka deleted messages before running had handled them. }
          - exp_labels: { severity: critical, subscription: restarted }
            exp_annotations: { summary: Kafka deleted messages before restarted had handled them. }
      - { eval_time: 140m, alertname: WasmillOffsetsLost }

  - name: a deploy that did not take, beside one that was mended at once
    interval: 1m
    input_series:
      - { series: 'wasmill_handler_refused{instance="a", subscription="s", hash="abc", reason="one"}', values: 1x5 }
      - { series: 'wasmill_handler_refused{instance="b", subscription="s", hash="abc", reason="two"}', values: 1x5 }
      - { series: 'wasmill_handler_refused{instance="a", subscription="sound"}', values: 0x5 }
      - { series: 'wasmill_handler_waiting{instance="a", subscription="s", reason="one"}', values: 1x10 }
      - { series: 'wasmill_handler_waiting{instance="b", subscription="s"}', values: 0x10 }
      - { series: 'wasmill_config_refused{instance="a", reason="one"}', values: 1x5 }
      - { series: 'wasmill_config_refused{instance="b", reason="one"}', values: 1 stale }
      - { series: 'wasmill_config_refused{instance="b"}', values: _ 0x4 }
      - { series: 'wasmill_config_restart_needed{instance="a"}', values: 2x60 }
      - { series: 'wasmill_config_restart_needed{instance="b"}', values: 2x9 0x50 }
    alert_rule_test:
      - eval_time: 2m
        alertname: WasmillHandlerRefused
        exp_alerts:
          - exp_labels: { severity: warning, subscription: s, hash: abc }
            exp_annotations: { summary: The new handler of s was refused or rolled back. }
      - eval_time: 2m
        alertname: WasmillConfigRefused
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a refused its config, and may not survive a restart." }
      - eval_time: 10m
        alertname: WasmillHandlerMissing
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, subscription: s }
            exp_annotations: { summary: a has no version of s to run. }
      - eval_time: 1h
        alertname: WasmillRestartNeeded
        exp_alerts:
          - exp_labels: { severity: info, instance: a }
            exp_annotations: { summary: a has changed keys that wait for a restart. }
