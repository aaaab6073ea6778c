"""Config loading, overrides and validation."""
