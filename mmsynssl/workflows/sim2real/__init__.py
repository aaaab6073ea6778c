"""From meshes to a detector for real images."""
