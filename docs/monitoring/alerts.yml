# Prometheus alert rules for nestjs-bulkhead. The thresholds are starting points: set them for your own service.
groups:
  - name: nestjs-bulkhead
    rules:
      # A tenant's own limits, a caller's deadline and a call that can never fit say nothing about capacity.
      - alert: BulkheadRefusingCalls
        expr: |
          sum by (job, compartment) (rate(bulkhead_rejected_total{reason!~"partition-.*|deadline-exceeded|too-large|closed"}[5m]))
          / (
            sum by (job, compartment) (rate(bulkhead_admitted_total[5m]))
            + sum by (job, compartment) (rate(bulkhead_rejected_total{reason!~"partition-.*|deadline-exceeded|too-large|closed"}[5m]))
          ) > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.compartment }} refuses {{ $value | humanizePercentage }} of its calls.'
          description: If its hold time has grown, fix the slow dependency. If only traffic has, raise its limit, unless the reason is event-loop-busy.

      - alert: BulkheadSaturated
        expr: bulkhead_saturated_seconds > 300
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.compartment }} has been saturated for {{ $value | humanizeDuration }}.'
          description: Calls wait or are refused without a break. Compare its limit with bulkhead_advised_limit.

      - alert: BulkheadSlotStuck
        expr: bulkhead_oldest_call_seconds > 600
        labels:
          severity: warning
        annotations:
          summary: 'A call has held a slot of {{ $labels.compartment }} for {{ $value | humanizeDuration }}.'
          description: Look for work with no timeout, or a permit that is never released. Leave out compartments of long streams.

      - alert: BulkheadCpuBound
        expr: avg_over_time(bulkhead_cpu_paced[5m]) > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.compartment }} is held back because it uses up the CPU.'
          description: More slots will not help. Move its work to workers, or add replicas.

      - alert: BulkheadEventLoopBlocked
        expr: sum by (job, compartment) (increase(bulkhead_cpu_blocks_total[10m])) >= 3
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.compartment }} keeps blocking the event loop for over 100 ms.'
          description: Every other route waits meanwhile. Move its work to workers.

      # A calm loop is not measured, and so is all unattributed. That counts only together with a delay.
      - alert: BulkheadEventLoopSlow
        expr: |
          avg_over_time(bulkhead_event_loop_delay_seconds[5m]) > 0.1
          and avg_over_time(bulkhead_event_loop_unattributed[5m]) > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'The event loop is {{ $value | humanizeDuration }} late, with work that no compartment owns.'
          description: No bulkhead can hold that work back. Find it with a CPU profile, and guard it.

      # With no calls to probe it, a circuit stays half-open. That is left out, unless it refuses calls.
      - alert: BulkheadCircuitOpen
        expr: |
          bulkhead_circuit{state="closed"} == 0
          unless ignoring (state) (
            min_over_time(bulkhead_circuit{state="half-open"}[2m]) == 1
            unless ignoring (state, reason) rate(bulkhead_rejected_total{reason="circuit-open"}[2m]) > 0
          )
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: 'The circuit of {{ $labels.compartment }} does not close.'
          description: Its dependency keeps failing.

      - alert: BulkheadLeaseStoreDown
        expr: bulkhead_store_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.compartment }} cannot reach its lease store.'
          description: cluster.onUnavailable applies in place of the cluster limit.

      - alert: BulkheadAgentOverflowing
        expr: sum by (job, agent) (increase(bulkhead_agent_overflows_total[10m])) >= 3
        labels:
          severity: warning
        annotations:
          summary: 'The agent {{ $labels.agent }} keeps passing its budget.'
          description: Give it a smaller task, lower caps on its tools, or a larger budget.

      # Without their series the rules above are silent.
      - alert: BulkheadMetricsAbsent
        expr: |
          (group by (job) (last_over_time(bulkhead_limit[6h])) unless group by (job) (bulkhead_limit))
          or absent(last_over_time(bulkhead_limit[6h]))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'No bulkhead metrics arrive{{ with $labels.job }} from {{ . }}{{ end }}.'
          description: Check that BulkheadMetricsModule is imported, and that Prometheus can reach the exporter's port.
