# For `promtool test rules`. Each rule has a series that must fire it, and one that must not.
rule_files:
  - ../../docs/monitoring/alerts.yml
tests:
  - interval: 1m
    input_series:
      - { series: 'bulkhead_limit{compartment="well"}', values: 1+0x20 }
      - { series: 'bulkhead_admitted_total{compartment="sick"}', values: 0+90x20 }
      - { series: 'bulkhead_rejected_total{compartment="sick",reason="full"}', values: 0+10x20 }
      - { series: 'bulkhead_admitted_total{compartment="well"}', values: 0+99x20 }
      - { series: 'bulkhead_rejected_total{compartment="well",reason="full"}', values: 0+1x20 }
      - { series: 'bulkhead_rejected_total{compartment="well",reason="partition-full"}', values: 0+500x20 }
      - {
          series: 'bulkhead_rejected_total{compartment="well",reason="partition-quota-exhausted"}',
          values: 0+500x20,
        }
      - {
          series: 'bulkhead_rejected_total{compartment="well",reason="partition-circuit-open"}',
          values: 0+500x20,
        }
      - { series: 'bulkhead_rejected_total{compartment="well",reason="partition-paused"}', values: 0+500x20 }
      - { series: 'bulkhead_rejected_total{compartment="well",reason="deadline-exceeded"}', values: 0+500x20 }
      - { series: 'bulkhead_saturated_seconds{compartment="sick"}', values: 0+60x20 }
      - { series: 'bulkhead_saturated_seconds{compartment="well"}', values: 5+0x20 }
      - { series: 'bulkhead_oldest_call_seconds{compartment="sick"}', values: 0+60x20 }
      - { series: 'bulkhead_oldest_call_seconds{compartment="well"}', values: 2+0x20 }
      - { series: 'bulkhead_circuit{compartment="sick",state="closed"}', values: 0+0x20 }
      - { series: 'bulkhead_circuit{compartment="well",state="closed"}', values: 1+0x14 0 }
      - { series: 'bulkhead_circuit{compartment="well",state="open"}', values: 0+0x14 1 }
      - { series: 'bulkhead_store_up{compartment="sick"}', values: 0+0x20 }
      - { series: 'bulkhead_store_up{compartment="well"}', values: 1+0x20 }
      - { series: 'bulkhead_agent_overflows_total{agent="sick"}', values: 0+1x20 }
      - { series: 'bulkhead_agent_overflows_total{agent="well"}', values: 50+0x20 }
    promql_expr_test:
      - expr: count by (alertname, compartment, agent) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="BulkheadRefusingCalls",compartment="sick"}', value: 1 }
          - { labels: '{alertname="BulkheadSaturated",compartment="sick"}', value: 1 }
          - { labels: '{alertname="BulkheadSlotStuck",compartment="sick"}', value: 1 }
          - { labels: '{alertname="BulkheadCircuitOpen",compartment="sick"}', value: 1 }
          - { labels: '{alertname="BulkheadLeaseStoreDown",compartment="sick"}', value: 1 }
          - { labels: '{alertname="BulkheadAgentOverflowing",agent="sick"}', value: 1 }

  - name: Pacing, blocks and unowned work fire only when they last
    interval: 1m
    input_series:
      - { series: 'bulkhead_limit', values: 1+0x20 }
      - { series: 'bulkhead_cpu_paced{compartment="sick"}', values: 1+0x11 0 1+0x7 }
      - { series: 'bulkhead_cpu_paced{compartment="burst"}', values: 0+0x12 1 1 1 }
      - { series: 'bulkhead_cpu_blocks_total{compartment="sick"}', values: 0+1x20 }
      - { series: 'bulkhead_cpu_blocks_total{compartment="once"}', values: 0+0x10 1+0x9 }
      - { series: 'bulkhead_event_loop_delay_seconds{instance="sick"}', values: 0.3+0x20 }
      - { series: 'bulkhead_event_loop_unattributed{instance="sick"}', values: 0.9+0x20 }
      - { series: 'bulkhead_event_loop_delay_seconds{instance="calm"}', values: 0.002+0x20 }
      - { series: 'bulkhead_event_loop_unattributed{instance="calm"}', values: 0.7+0x20 }
      - { series: 'bulkhead_event_loop_delay_seconds{instance="owned"}', values: 0.3+0x20 }
      - { series: 'bulkhead_event_loop_unattributed{instance="owned"}', values: 0.1+0x20 }
    promql_expr_test:
      - expr: count by (alertname, compartment, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="BulkheadCpuBound",compartment="sick"}', value: 1 }
          - { labels: '{alertname="BulkheadEventLoopBlocked",compartment="sick"}', value: 1 }
          - { labels: '{alertname="BulkheadEventLoopSlow",instance="sick"}', value: 1 }

  - name: A half-open circuit fires only while it refuses calls or opens again
    interval: 30s
    input_series:
      - { series: 'bulkhead_limit', values: 1+0x40 }
      - { series: 'bulkhead_circuit{compartment="idle",state="closed"}', values: 0+0x40 }
      - { series: 'bulkhead_circuit{compartment="idle",state="half-open"}', values: 0 0 1+0x38 }
      - { series: 'bulkhead_rejected_total{compartment="idle",reason="circuit-open"}', values: 0 9+0x39 }
      - { series: 'bulkhead_circuit{compartment="hung",state="closed"}', values: 0+0x40 }
      - { series: 'bulkhead_circuit{compartment="hung",state="half-open"}', values: 1+0x40 }
      - { series: 'bulkhead_rejected_total{compartment="hung",reason="circuit-open"}', values: 0+5x40 }
      - { series: 'bulkhead_circuit{compartment="failing",state="closed"}', values: 0+0x40 }
      - series: 'bulkhead_circuit{compartment="failing",state="half-open"}'
        values: 0 1 1 0 1 1 0 1 1 0 1 1 0 1 1 0 1 1 0 1 1
    promql_expr_test:
      - expr: count by (compartment) (count_over_time(ALERTS{alertname="BulkheadCircuitOpen",alertstate="firing"}[10m]))
        eval_time: 10m
        exp_samples:
          - { labels: '{compartment="hung"}', value: 1 }
          - { labels: '{compartment="failing"}', value: 1 }

  - name: A job whose series end fires, and a replica that is replaced does not
    interval: 1m
    input_series:
      - { series: 'bulkhead_limit{job="gone"}', values: 1 1 stale }
      - { series: 'bulkhead_limit{job="well",instance="old"}', values: 1 1 stale }
      - { series: 'bulkhead_limit{job="well",instance="new"}', values: _ _ 1+0x20 }
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="BulkheadMetricsAbsent",job="gone"}', value: 1 }

  - name: Series that never came fire
    interval: 1m
    input_series:
      - { series: 'up', values: 1+0x20 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="BulkheadMetricsAbsent"}', value: 1 }
