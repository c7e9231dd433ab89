"""The benchmark of the client. Run it with `python -m benchmarks.client`."""
