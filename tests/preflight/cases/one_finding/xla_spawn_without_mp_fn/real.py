pass  # finds: error xla-misconfigured
