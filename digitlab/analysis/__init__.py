"""Statistics, ranking and findings: pure functions of records and arrays, with no I/O."""
