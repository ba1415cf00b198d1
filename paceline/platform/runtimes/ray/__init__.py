"""The Ray runtime. Import `cluster` first: it must act before Ray is imported."""
