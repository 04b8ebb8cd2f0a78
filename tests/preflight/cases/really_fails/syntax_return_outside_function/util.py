return 1  # finds: error script-error
