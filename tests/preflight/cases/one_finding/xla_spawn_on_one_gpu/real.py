def _mp_fn(index):
    pass
