"""Hub and local files, read as a stream of documents."""
