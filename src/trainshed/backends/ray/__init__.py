"""Ray as the scheduler of the cluster back end. All calls to Ray are in this package."""
