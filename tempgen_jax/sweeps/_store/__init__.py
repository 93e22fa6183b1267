"""What is kept: the manifest, the shards and their files."""
