"""Everything that is stored on disk. Only this package knows the data folder's layout."""
