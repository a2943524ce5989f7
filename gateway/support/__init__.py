"""What every layer uses: errors, logs, metrics, JSON, ids and the clock."""
