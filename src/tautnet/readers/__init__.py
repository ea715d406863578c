"""Users' files as tables and records: one file for each family of formats."""
