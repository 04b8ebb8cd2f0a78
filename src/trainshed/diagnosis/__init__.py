"""Turns evidence into findings. Nothing here touches a job, the store or the network."""
