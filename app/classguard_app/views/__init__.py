"""Widgets. They show things and forward intent; every number comes from the core."""
