"""Python imports this at start-up, because its folder is on PYTHONPATH."""

__import__("_trainshed.hooks").hooks.start()
__import__("_trainshed.crash_file").crash_file.note_uncaught_exception_at_exit()
