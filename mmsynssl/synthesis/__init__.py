"""The scene engine: procedural rooms, physics, lighting and rendering."""
