"""The back ends that run a job's hosts on other machines."""
