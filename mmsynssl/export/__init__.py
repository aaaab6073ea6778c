"""Exporters for other libraries, and their code templates."""
