"""The Ray runtime. Import `cluster` first, because it must set variables before Ray is imported."""
