"""A flag remembers that the first import failed."""

ok = False
try:
    import absent

    ok = True
except Exception:
    pass
if ok:
    import absent.more
