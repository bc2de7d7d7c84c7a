"""From an experiment's export to checked sums: what a row is, and what each column is for."""
