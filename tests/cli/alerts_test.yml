# For `promtool test rules`. Each series has a point every five minutes, for ten hours.
rule_files:
  - ../../src/cli/metrics/alerts.yml
evaluation_interval: 5m

tests:
  - name: only a pool that keeps growing is named
    interval: 5m
    input_series:
      # Neither event is enough alone.
      - series: heapledger_live_bytes{program="db",pid="7",pool="leaky",event="a"}
        values: 0+262144x120
      - series: heapledger_live_bytes{program="db",pid="7",pool="leaky",event="b"}
        values: 0+262144x120
      - series: heapledger_live_bytes{program="db",pid="7",pool="creeping",event="a"}
        values: 0+262144x120
      - series: heapledger_live_bytes{program="db",pid="7",pool="one_step",event="a"}
        values: 1000x60 9000000000x60
      - series: heapledger_live_bytes{program="db",pid="7",pool="warm_up",event="a"}
        values: 0+100000000x24 2400000000x96
      - series: heapledger_live_bytes{program="db",pid="7",pool="sawtooth",event="a"}
        values: 0+90000000x39 0+90000000x39 0+90000000x40
      - series: heapledger_live_bytes{program="db",pid="8",pool="ended",event="a"}
        values: 0+10000000x90 stale
    alert_rule_test:
      - eval_time: 5h
        alertname: HeapledgerSteadyGrowth
        exp_alerts: []
      - eval_time: 8h
        alertname: HeapledgerSteadyGrowth
        exp_alerts:
          - exp_labels: {severity: warning, program: db, pid: "7", pool: leaky}
            exp_annotations:
              summary: Pool leaky of db has grown for six hours
              description: >-
                The least that it holds rose by 12MiB in the last two hours.
                'heapledger top 7' shows the threads and libraries that hold it.

  - name: only a large and lasting share of unused memory is fragmentation
    interval: 5m
    input_series:
      - series: heapledger_resident_bytes{program="fragmented",pid="1",part="allocator_unused"}
        values: 600000000x120
      - series: heapledger_resident_bytes{program="fragmented",pid="1",part="live_blocks"}
        values: 400000000x120
      - series: heapledger_sample_time_seconds{program="fragmented",pid="1"}
        values: 0+300x120
      - series: heapledger_resident_bytes{program="small",pid="2",part="allocator_unused"}
        values: 6000000x120
      - series: heapledger_sample_time_seconds{program="small",pid="2"}
        values: 0+300x120
      - series: heapledger_resident_bytes{program="full",pid="3",part="allocator_unused"}
        values: 600000000x120
      - series: heapledger_resident_bytes{program="full",pid="3",part="live_blocks"}
        values: 9000000000x120
      - series: heapledger_sample_time_seconds{program="full",pid="3"}
        values: 0+300x120
      - series: heapledger_resident_bytes{program="old_sample",pid="4",part="allocator_unused"}
        values: 600000000x120
      - series: heapledger_sample_time_seconds{program="old_sample",pid="4"}
        values: 0x120
    alert_rule_test:
      - eval_time: 30m
        alertname: HeapledgerFragmentation
        exp_alerts: []
      - eval_time: 2h
        alertname: HeapledgerFragmentation
        exp_alerts:
          - exp_labels: {severity: warning, program: fragmented, pid: "1"}
            exp_annotations:
              summary: The allocator of fragmented holds much unused memory
              description: >-
                60% of its resident memory is the allocator's but in no
                live block. 'heapledger report 1' shows the split.
