# Partitions move between nodes, so the rules about them leave out `instance`: a move must not restart their clocks.
groups:
  - name: wasmill-nodes
    rules:
      - alert: WasmillNoNodes
        expr: absent(up{job="wasmill"} == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No node answers.
      - alert: WasmillNodeDown
        expr: up{job="wasmill"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses the token."
      # Remove this one if commanding.active and workload.active are both false.
      - alert: WasmillControlLost
        expr: wasmill_control_connected == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot use the control topics, so commands do not reach it."
      - alert: WasmillNoRoom
        expr: max by (job) (wasmill_workload_missing_places) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The plan has {{ $value }} places that no node has room for."

  - name: wasmill-subscriptions
    rules:
      - alert: WasmillNotReady
        expr: wasmill_ready == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.subscription }} is out of its group, or cut off from Kafka, on {{ $labels.instance }}."
      - alert: WasmillPartitionStuck
        expr: max by (job, subscription, topic, partition) (wasmill_partition_stuck) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.subscription }} is stuck on {{ $labels.topic }}/{{ $labels.partition }}."
      - alert: WasmillHandlerUnavailable
        expr: max by (job, subscription) (wasmill_probing) == 1 or max by (job, subscription) (wasmill_destinations_down) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Something that {{ $labels.subscription }} needs is down."
      - alert: WasmillStalled
        expr: >
          sum by (job, subscription) (wasmill_lag unless wasmill_partition_paused == 1) > 0
          and sum by (job, subscription) (increase(wasmill_messages_total[10m])) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.subscription }} has messages waiting, and finishes none."
      - alert: WasmillFallingBehind
        expr: >
          sum by (job, subscription) (wasmill_committed_lag) > 1000
          and deriv((sum by (job, subscription) (wasmill_committed_lag))[15m:1m]) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The lag of {{ $labels.subscription }} keeps growing."
      - alert: WasmillMessagesGivenUp
        expr: sum by (job, subscription, outcome) (increase(wasmill_messages_total{outcome!="done"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Messages of {{ $labels.subscription }} ended as {{ $labels.outcome }}."
      # A node can count a gap before it is first scraped, which `increase` alone would miss.
      - alert: WasmillOffsetsLost
        expr: >
          sum by (job, subscription) (
            increase(wasmill_offsets_lost_total[1h]) > 0
            or (wasmill_offsets_lost_total > 0 unless wasmill_offsets_lost_total offset 1h)
          )
        labels: { severity: critical }
        annotations:
          summary: "Kafka deleted messages before {{ $labels.subscription }} had handled them."

  - name: wasmill-deploys
    rules:
      - alert: WasmillHandlerRefused
        expr: max by (job, subscription, hash) (wasmill_handler_refused) == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The new handler of {{ $labels.subscription }} was refused or rolled back."
      - alert: WasmillHandlerMissing
        expr: max by (job, instance, subscription) (wasmill_handler_waiting) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has no version of {{ $labels.subscription }} to run."
      - alert: WasmillConfigRefused
        expr: max by (job, instance) (wasmill_config_refused) == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused its config, and may not survive a restart."
      - alert: WasmillRestartNeeded
        expr: wasmill_config_restart_needed > 0
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.instance }} has changed keys that wait for a restart."
