groups:
  - name: brim
    rules:
      - alert: GpuUnreadable
        expr: brim_gpu_up == 0
        labels: {severity: critical}
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} has failed, or is forbidden
          description: Run `brim doctor` there.

      - alert: GpuDriverDown
        expr: brim_driver_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The GPU driver on {{ $labels.instance }} is broken, or finds no GPU
          description: Run `brim doctor` there.

      - alert: GpuHot
        expr: brim_gpu_temperature_celsius >= 85
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} is at {{ $value }}°C

      - alert: GpuMemoryFull
        expr: brim_gpu_memory_free_bytes / brim_gpu_memory_total_bytes < 0.02
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            GPU {{ $labels.gpu }} on {{ $labels.instance }} has
            {{ $value | humanizePercentage }} of its memory free

      - alert: GpuMemoryUnowned
        expr: brim_gpu_memory_unowned_bytes / brim_gpu_memory_total_bytes > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of GPU {{ $labels.gpu }} on {{ $labels.instance }}
            is held by no visible process
          description: A dead job's workers may hold it. `brim doctor` lists the candidates.

      - alert: GpuHeldButIdle
        expr: >-
          brim_gpu_memory_used_bytes / brim_gpu_memory_total_bytes > 0.1
          and brim_gpu_utilization_ratio < 0.01
        for: 1h
        labels: {severity: info}
        annotations:
          summary: GPU {{ $labels.gpu }} on {{ $labels.instance }} is held, but idle for an hour
