"""The time of inversion against the number of cells, with every result verified."""
