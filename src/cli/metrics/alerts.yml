# Prometheus rules for the series of `heapledger metrics`. List this file under rule_files, or
# copy it and change the sizes to suit your servers.
groups:
  - name: heapledger
    rules:
      - record: pool:heapledger_live_bytes:sum
        expr: sum without (event) (heapledger_live_bytes)

      # Load comes and goes, but a leak lifts the least that a pool holds.
      - record: pool:heapledger_live_bytes:min1h
        expr: min_over_time(pool:heapledger_live_bytes:sum[1h]) and pool:heapledger_live_bytes:sum

      # Three rises in a row, so that neither a single step nor a short warm-up is enough.
      - alert: HeapledgerSteadyGrowth
        expr: |
          pool:heapledger_live_bytes:min1h
            - pool:heapledger_live_bytes:min1h offset 2h > 8 * 2^20
          and
          pool:heapledger_live_bytes:min1h offset 2h
            - pool:heapledger_live_bytes:min1h offset 4h > 8 * 2^20
          and
          pool:heapledger_live_bytes:min1h offset 4h
            - pool:heapledger_live_bytes:min1h offset 6h > 8 * 2^20
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Pool {{ $labels.pool }} of {{ $labels.program }} has grown for six hours
          description: >-
            The least that it holds rose by {{ $value | humanize1024 }}B in the last two hours.
            'heapledger top {{ $labels.pid }}' shows the threads and libraries that hold it.

      # The program has freed the memory, but the allocator has not given it back.
      - alert: HeapledgerFragmentation
        expr: |
          sum without (part) (heapledger_resident_bytes{part="allocator_unused"} > 256 * 2^20)
            / sum without (part) (heapledger_resident_bytes) > 0.4
          and
          time() - (heapledger_rss_part_time_seconds or heapledger_sample_time_seconds) < 3600
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The allocator of {{ $labels.program }} holds much unused memory
          description: >-
            {{ $value | humanizePercentage }} of its resident memory is the allocator's but in no
            live block. 'heapledger report {{ $labels.pid }}' shows the split.
