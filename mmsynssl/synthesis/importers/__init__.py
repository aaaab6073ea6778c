"""Discovery, parsing, scaling and cleaning of user-supplied meshes."""
