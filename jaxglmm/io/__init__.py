"""Reading tables, storing results and writing reports."""
