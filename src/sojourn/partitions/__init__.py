"""Where the data lie: in memory, in a source that is read again, or on a cluster."""
