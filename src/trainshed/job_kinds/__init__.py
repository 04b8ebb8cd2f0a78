"""What differs between training, processing, transform and endpoint jobs."""
