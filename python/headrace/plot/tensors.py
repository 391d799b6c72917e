"""Pictures of a plane of diffusion tensors."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STROKES = 48  # Along the longer side.
_LEAST_ANISOTROPY = 0.25  # Below this, noise decides the main axis, and it gets no stroke.
_AXIS_COLORS = {"x": "#ff0000", "y": "#00ff00", "z": "#0000ff"}


def anisotropy_and_directions(w: ArrayLike, v: ArrayLike, *, voxel_mm: float, title: str = "") -> "Figure":
    """Draw the fractional anisotropy with strokes along the main axes, and these axes in the usual colours.

    Parameters
    ----------
    w, v : array_like, shapes (nx, ny, 3) and (nx, ny, 3, 3)
        Ascending eigenvalues, and eigenvectors as columns.
    voxel_mm : float
    title : str

    Examples
    --------
    >>> figure = anisotropy_and_directions([[[0, 0, 1]]], [[np.eye(3)]], voxel_mm=2)
    >>> figure.axes[1].images[0].get_array().tolist()
    [[[0.0, 0.0, 1.0]]]
    """
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    values, main = np.asarray(w, dtype=np.float64), np.asarray(v, dtype=np.float64)[..., -1]
    anisotropy = np.sqrt(1.5 * values.var(axis=-1) / (values**2).mean(axis=-1))
    extent = (0, voxel_mm * anisotropy.shape[0], 0, voxel_mm * anisotropy.shape[1])

    figure = Figure(figsize=(11, 5), dpi=150, layout="compressed")
    figure.suptitle(title, parse_math=False)
    left, right = figure.subplots(1, 2)
    image = left.imshow(anisotropy.T, origin="lower", extent=extent, vmin=0, vmax=1, cmap="Blues")
    figure.colorbar(image, ax=left, label="Fractional anisotropy")
    step = -(-max(anisotropy.shape) // _STROKES)
    i, j = (step * index for index in np.nonzero(anisotropy[::step, ::step] > _LEAST_ANISOTROPY))
    centers, half = voxel_mm * (np.stack([i, j]) + 0.5), 0.4 * step * voxel_mm * main[i, j, :2].T
    left.plot(*np.stack([centers - half, centers + half], axis=1), color="white", linewidth=0.9)
    left.set_title("Anisotropy, with strokes along the main axis")

    colors = np.minimum(np.abs(main) * anisotropy[..., None], 1)
    right.imshow(colors.swapaxes(0, 1), origin="lower", extent=extent)
    keys = [Patch(color=color, label=f"along {axis}") for axis, color in _AXIS_COLORS.items()]
    right.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    right.set_title("Main axis, as bright as the anisotropy")
    for panel in left, right:
        panel.set(xlim=extent[:2], ylim=extent[2:], xlabel="x (mm)", ylabel="y (mm)")
    return figure
