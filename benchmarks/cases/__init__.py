"""One module for each case: it has `PEERS`, and `run(budget)`, which returns rows of the table."""
