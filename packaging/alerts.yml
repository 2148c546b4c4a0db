# Alert rules for the metrics of `rankproof run --prometheus`.
groups:
  - name: rankproof
    rules:
      - alert: RankproofHostFailed
        expr: rankproof_host_failed == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.host }} has failed rankproof, and should be drained."
      # A run's metrics say untested until it has ended.
      - alert: RankproofHostUntested
        expr: rankproof_host_untested == 1
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: "rankproof cannot test {{ $labels.host }}. Run `rankproof doctor` there."
      - alert: RankproofStale
        expr: time() - rankproof_start_time_seconds > 7 * 86400
        labels:
          severity: warning
        annotations:
          summary: "rankproof has not run on {{ $labels.instance }} for a week."
      - alert: RankproofGpuMemorySlower
        expr: rankproof_gpu_memory_bytes_per_second < 0.9 * quantile_over_time(0.5, rankproof_gpu_memory_bytes_per_second[14d])
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: "The memory of {{ $labels.uuid }} on {{ $labels.host }} is 10% slower than in the last two weeks."
      - alert: RankproofGpuCorrectsManyErrors
        expr: rankproof_gpu_corrected_ecc_errors - min_over_time(rankproof_gpu_corrected_ecc_errors[1d]) > 1000
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.uuid }} on {{ $labels.host }} has corrected {{ $value }} ECC errors in a day."
