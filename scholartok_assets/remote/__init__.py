"""Files in buckets and on other servers, through fsspec."""
