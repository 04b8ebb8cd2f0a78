"""The Ray back end, which reserves resources on a cluster and starts node agents."""
