"""Every feature beside its fastest peer. Each topic is a module with `rows(small)`; see `python -m benchmarks -h`."""
