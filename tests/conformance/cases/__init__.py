"""One module of cases for each topic."""
