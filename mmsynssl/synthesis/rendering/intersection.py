"""Ray queries in Embree, with an alpha test for cut-out meshes.

embreex exposes no intersection filter. Cut-out triangles are therefore in an
Embree scene of their own, in which a ray is cast again from behind each
transparent hit. An opaque surface directly behind a decal is never skipped.
"""

import math
from collections.abc import Sequence

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from mmsynssl.synthesis.rendering.vectors import kernel
from mmsynssl.synthesis.scene import Cutout

Hits = dict[str, np.ndarray]

# A ray that crosses more transparent layers ignores all further cut-outs.
MAX_CUTOUT_LAYERS = 64
# Surfaces closer than this many meters along a ray count as coincident.
_COINCIDENT_DISTANCE = np.float32(2e-5)


class Intersector:
    """Intersects rays with opaque triangles.

    All methods take N x 3 float32 origins and directions. Distances are in
    multiples of the length of a direction.

    Args:
        vertices: V x 3 float32 positions.
        faces: F x 3 int32 vertex indices.
        robust: Whether to use Embree's watertight mode, in which no ray passes
            between two triangles that share an edge. It is about 20% slower.
    """

    def __init__(
        self, vertices: np.ndarray, faces: np.ndarray, robust: bool
    ) -> None:
        self._embree = EmbreeScene(robust=robust)
        if len(faces):
            TriangleMesh(self._embree, vertices, faces)

    def find_hits(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        """Return ``primID`` (-1 for a miss), ``tfar``, ``u`` and ``v``."""
        return self._embree.run(origins, directions, output=1)

    def find_distances(
        self, origins: np.ndarray, directions: np.ndarray, limit: float
    ) -> np.ndarray:
        """Return the distance to the nearest hit, or ``limit`` if nearer."""
        limits = np.full(len(origins), limit, np.float32)
        return self._embree.run(origins, directions, limits, query='DISTANCE')

    def is_unoccluded(
        self, origins: np.ndarray, directions: np.ndarray
    ) -> np.ndarray:
        """Return whether each ray has no hit within distance 1."""
        limits = np.ones(len(origins), np.float32)
        hits = self._embree.run(origins, directions, limits, query='OCCLUDED')
        return hits < 0


@kernel
def _test_alpha(
    faces: np.ndarray,
    u: np.ndarray,
    v: np.ndarray,
    corners: np.ndarray,
    face_cutout: np.ndarray,
    textures: np.ndarray,
    cutoffs: np.ndarray,
    texels: np.ndarray,
    is_opaque: np.ndarray,
) -> None:
    for ray in range(len(faces)):
        a, b, c = corners[faces[ray]]
        cutout = face_cutout[faces[ray]]
        start, height, width, clamp_u, clamp_v = textures[cutout]
        # Interpolating differences keeps a constant alpha exact.
        s = a[0] + u[ray] * (b[0] - a[0]) + v[ray] * (c[0] - a[0])
        t = a[1] + u[ray] * (b[1] - a[1]) + v[ray] * (c[1] - a[1])
        alpha = a[2] + u[ray] * (b[2] - a[2]) + v[ray] * (c[2] - a[2])
        x, y = s * width - 0.5, t * height - 0.5
        x = min(max(x, 0), width - 1) if clamp_u else x
        y = min(max(y, 0), height - 1) if clamp_v else y
        column, row = math.floor(x), math.floor(y)
        left, right = column % width, (column + 1) % width
        top = start + row % height * width
        bottom = start + (row + 1) % height * width
        upper = float(texels[top + left])
        upper += (x - column) * (texels[top + right] - upper)
        lower = float(texels[bottom + left])
        lower += (x - column) * (texels[bottom + right] - lower)
        texel = upper + (y - row) * (lower - upper)
        is_opaque[ray] = alpha * texel >= 255 * cutoffs[cutout]


class AlphaTest:
    """Evaluates the alpha test on the triangles of all cut-out meshes.

    Args:
        cutouts: The alpha test of each cut-out mesh. Triangles are numbered
            consecutively in this order.
    """

    def __init__(self, cutouts: Sequence[Cutout]) -> None:
        corners = [np.dstack([x.uv, x.vertex_alpha]) for x in cutouts]
        self._corners = np.clip(
            np.nan_to_num(np.concatenate(corners)), -1e6, 1e6
        ).astype(np.float32)
        self._face_cutout = np.repeat(
            np.arange(len(cutouts)), [len(x.uv) for x in cutouts]
        )
        textures = {id(x.texture): x.texture for x in cutouts}
        sizes = [texture.size for texture in textures.values()]
        starts = dict(zip(textures, np.cumsum([0, *sizes])))
        self._texels = np.concatenate([x.ravel() for x in textures.values()])
        self._textures = np.array(
            [
                (starts[id(x.texture)], *x.texture.shape, *x.clamp)
                for x in cutouts
            ]
        )
        self._cutoffs = np.array([x.cutoff for x in cutouts], np.float32)

    def is_opaque(
        self, faces: np.ndarray, u: np.ndarray, v: np.ndarray
    ) -> np.ndarray:
        """Return whether N points pass the test.

        Args:
            faces: N triangle indices.
            u: N barycentric weights of the second corner.
            v: N barycentric weights of the third corner.
        """
        is_opaque = np.empty(len(faces), bool)
        _test_alpha(
            *(faces, u, v, self._corners, self._face_cutout, self._textures),
            *(self._cutoffs, self._texels, is_opaque),
        )
        return is_opaque


class CutoutIntersector(Intersector):
    """An ``Intersector`` whose rays pass through transparent points.

    Args:
        vertices: V x 3 float32 positions.
        faces: F x 3 int32 vertex indices.
        robust: Whether to use Embree's watertight mode.
        is_cutout: F booleans that select the triangles of ``alpha_test``.
        alpha_test: The test of the selected triangles.
    """

    def __init__(
        self,
        vertices: np.ndarray,
        faces: np.ndarray,
        robust: bool,
        is_cutout: np.ndarray,
        alpha_test: AlphaTest,
    ) -> None:
        super().__init__(vertices, faces[~is_cutout], robust)
        self._cutouts = Intersector(vertices, faces[is_cutout], robust)
        self._alpha_test = alpha_test
        self._cutout_faces = np.flatnonzero(is_cutout)
        # The last entry maps a miss to -1.
        self._opaque_faces = np.append(np.flatnonzero(~is_cutout), -1)

    def _find_cutout_hits(
        self, origins: np.ndarray, directions: np.ndarray, limits: np.ndarray
    ) -> tuple[np.ndarray, Hits]:
        """Return the rays with an opaque hit within ``limits``, and hits."""
        lengths = np.sqrt(np.einsum('ni,ni->n', directions, directions))
        steps = _COINCIDENT_DISTANCE / np.maximum(lengths, 1e-6)
        # A decal takes precedence over the surface on which it lies.
        limits = limits + steps
        first = hits = self._cutouts.find_hits(origins, directions)
        is_hit = np.zeros(len(origins), bool)
        rays = np.arange(len(origins))
        for _ in range(MAX_CUTOUT_LAYERS):
            in_range = (hits['primID'] >= 0) & (hits['tfar'] <= limits[rays])
            rays = rays[in_range]
            for name in 'primID', 'tfar', 'u', 'v':
                first[name][rays] = hits[name][in_range]
            is_hit[rays] = self._alpha_test.is_opaque(
                first['primID'][rays], first['u'][rays], first['v'][rays]
            )
            if not len(rays := rays[~is_hit[rays]]):
                break
            starts = first['tfar'][rays] + steps[rays]
            hits = self._cutouts.find_hits(
                origins[rays] + starts[:, None] * directions[rays],
                directions[rays],
            )
            hits['tfar'] += starts
        return np.flatnonzero(is_hit), first

    def find_hits(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        hits = super().find_hits(origins, directions)
        hits['primID'][:] = self._opaque_faces[hits['primID']]
        limits = np.where(hits['primID'] < 0, np.inf, hits['tfar'])
        rays, nearer = self._find_cutout_hits(origins, directions, limits)
        hits['primID'][rays] = self._cutout_faces[nearer['primID'][rays]]
        for name in 'tfar', 'u', 'v':
            hits[name][rays] = nearer[name][rays]
        return hits

    def find_distances(
        self, origins: np.ndarray, directions: np.ndarray, limit: float
    ) -> np.ndarray:
        distances = super().find_distances(origins, directions, limit)
        rays, nearer = self._find_cutout_hits(origins, directions, distances)
        distances[rays] = np.minimum(distances[rays], nearer['tfar'][rays])
        return distances

    def is_unoccluded(
        self, origins: np.ndarray, directions: np.ndarray
    ) -> np.ndarray:
        unoccluded = super().is_unoccluded(origins, directions)
        index = np.flatnonzero(unoccluded)
        rays, _ = self._find_cutout_hits(
            origins[index], directions[index], np.ones(len(index), np.float32)
        )
        unoccluded[index[rays]] = False
        return unoccluded
