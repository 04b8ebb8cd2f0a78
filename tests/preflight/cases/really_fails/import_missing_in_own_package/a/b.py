import absent  # finds: error missing-module
