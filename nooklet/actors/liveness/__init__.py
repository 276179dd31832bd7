"""Health checks: whether the workers are alive and the queues are moving. See docs/health.md.

Start with `monitor.py`. It measures the workers and `backlogs.py` the queues, and the pure functions of
`rules.py` turn both into findings. `kuma_push.py` reports those to Uptime Kuma. `server_retries.py` retries
the news servers that are down, and `versions.py` serves the System page.

The monitor only observes: it never restarts a worker or changes a download.
"""
