"""COLMAP, through pycolmap. What is kept depends on its own inputs alone, not on the product."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import cv2
import numpy as np
import pycolmap

from benchmarks.cache import cached
from benchmarks.common import WORK
from benchmarks.video.footage import Footage
from ros2_posenet.geometry.pose import Pose
from ros2_posenet.util.arrays import Array
from ros2_posenet.util.threads import core_count

type Mapper = Literal['incremental', 'global']
type Features = Literal['usual', 'faint']

_FOLDER = WORK / 'video' / 'colmap'
_MAX_WIDTH = 1000  # Wider pictures are halved, as ours are.
_PEAK_THRESHOLDS = {'usual': 0.02 / 3, 'faint': 0.002}
_MIN_INLIERS = {'usual': (100, 30), 'faint': (30, 15)}  # Of the first pair, and of a pose.
_MAX_FEATURES = 3000
_GUESSED_FOCAL = 0.8  # Of the width. COLMAP's own 1.2 is far too long for these cameras.
_ROBUST_PX = 0.5
_MAX_MAPPING_S = 600


@dataclass(frozen=True, eq=False)
class Problem:
    footage: Footage
    frames: Array
    calibrated: bool
    pairs: Array  # (P, 2) indices into `frames`.
    outlines: Array | None = None  # For each frame, a convex polygon that holds the features.


@dataclass(frozen=True, eq=False)
class Result:
    setting: str
    camera_from_map: Pose  # For each of the problem's frames, in the largest model.
    seconds: float  # Without decoding the video.


def _name(index: int) -> str:
    return f'{index:05d}.png'


def _write_pictures(problem: Problem, images: Path, masks: Path) -> tuple[int, int]:
    """Return their width and height."""
    for index, picture in enumerate(problem.footage.pictures(problem.frames)):
        mask = np.full(picture.shape[:2], 255 * (problem.outlines is None), np.uint8)
        if problem.outlines is not None:
            cv2.fillConvexPoly(mask, problem.outlines[index], 255)
        scale = 0.5 if picture.shape[1] > _MAX_WIDTH else 1
        for path, full in ((images / _name(index), picture), (masks / f'{_name(index)}.png', mask)):
            small = cv2.resize(full, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            path.parent.mkdir(exist_ok=True)
            cv2.imwrite(path, small)
    return small.shape[1], small.shape[0]


def _reader(problem: Problem, size: tuple[int, int], masks: Path) -> pycolmap.ImageReaderOptions:
    options = pycolmap.ImageReaderOptions(mask_path=masks)
    if problem.calibrated and (given := problem.footage.camera):
        camera = given.resized(*size)
        centre = camera.cx + 0.5, camera.cy + 0.5  # COLMAP counts from a pixel's corner.
        options.camera_model = 'OPENCV'
        parameters = camera.fx, camera.fy, *centre, *camera.coefficients[:4]
        options.camera_params = ','.join(map(str, parameters))
    else:
        options.camera_model = 'RADIAL'
        options.default_focal_length_factor = _GUESSED_FOCAL
    return options


def _match(problem: Problem, features: Features, folder: Path) -> None:
    folder.mkdir()
    database = folder / 'database.db'
    size = _write_pictures(problem, folder / 'images', folder / 'masks')
    pairs = folder / 'pairs.txt'
    pairs.write_text(''.join(f'{_name(a)} {_name(b)}\n' for a, b in problem.pairs))
    extraction = pycolmap.FeatureExtractionOptions(num_threads=core_count())
    extraction.sift.peak_threshold = _PEAK_THRESHOLDS[features]
    extraction.sift.max_num_features = _MAX_FEATURES
    started = time.monotonic()
    pycolmap.extract_features(
        database,
        folder / 'images',
        camera_mode=pycolmap.CameraMode.SINGLE,
        reader_options=_reader(problem, size, folder / 'masks'),
        extraction_options=extraction,
    )
    pycolmap.match_image_pairs(
        database,
        pycolmap.FeatureMatchingOptions(num_threads=core_count()),
        pycolmap.ImportedPairingOptions(match_list_path=pairs),
    )
    (folder / 'seconds').write_text(str(time.monotonic() - started))


def _incremental(
    database: Path, images: Path, features: Features, calibrated: bool
) -> dict[int, pycolmap.Reconstruction]:
    options = pycolmap.IncrementalPipelineOptions(
        num_threads=core_count(),
        random_seed=0,
        extract_colors=False,
        max_runtime_seconds=_MAX_MAPPING_S,
        ba_refine_focal_length=not calibrated,
        ba_refine_extra_params=not calibrated,
        # As its own preset for video, which adjusts the whole model less often.
        ba_global_frames_ratio=1.4,
        ba_global_points_ratio=1.4,
    )
    mapper = options.mapper
    mapper.init_min_tri_angle /= 2  # That preset too.
    mapper.init_min_num_inliers, mapper.abs_pose_min_num_inliers = _MIN_INLIERS[features]
    return pycolmap.incremental_mapping(database, images, database.parent, options)


def _global(database: Path, images: Path, calibrated: bool) -> dict[int, pycolmap.Reconstruction]:
    if not calibrated:
        pycolmap.calibrate_view_graph(database)
    options = pycolmap.GlobalPipelineOptions(num_threads=core_count(), random_seed=0)
    options.mapper.bundle_adjustment.refine_focal_length = not calibrated
    options.mapper.bundle_adjustment.refine_extra_params = not calibrated
    return pycolmap.global_mapping(database, images, database.parent, options)


def _polish(model: pycolmap.Reconstruction, calibrated: bool) -> None:
    """Adjust once more under a robust loss. An unknown lens now gets its centre too."""
    options = pycolmap.BundleAdjustmentOptions(
        refine_focal_length=not calibrated,
        refine_principal_point=not calibrated,
        refine_extra_params=not calibrated,
        print_summary=False,
    )
    options.ceres.loss_function_type = pycolmap.LossFunctionType.CAUCHY
    options.ceres.loss_function_scale = _ROBUST_PX
    options.ceres.solver_options.function_tolerance = 1e-6
    options.ceres.solver_options.num_threads = core_count()
    pycolmap.bundle_adjustment(model, options)


def _improve(model: pycolmap.Reconstruction | None, calibrated: bool) -> Iterator[str]:
    """Change the model step by step, and name each state. Any of them may be the best."""
    yield 'as mapped'
    if not model:
        return
    _polish(model, calibrated)
    yield 'polished'
    if not calibrated:
        (camera,) = model.cameras.values()
        focal, *centre_and_radial = camera.params
        camera.model = pycolmap.CameraModelId.OPENCV
        camera.params = np.array([focal, focal, *centre_and_radial, 0, 0])
        _polish(model, calibrated)
        yield 'with the OPENCV lens'


def _rows(model: pycolmap.Reconstruction | None, count: int) -> Array:
    rows = np.full((count, 7), np.nan)
    for image in model.images.values() if model else ():
        if image.has_pose:
            pose = image.cam_from_world()
            rows[int(Path(image.name).stem)] = *pose.translation, *pose.rotation.quat
    return rows


def _map(problem: Problem, matched: Path, features: Features, mapper: Mapper, path: Path) -> None:
    with TemporaryDirectory() as scratch:
        database = Path(shutil.copy(matched / 'database.db', scratch))
        started = time.monotonic() - float((matched / 'seconds').read_text())
        if mapper == 'global':
            models = _global(database, matched / 'images', problem.calibrated)
        else:
            models = _incremental(database, matched / 'images', features, problem.calibrated)
    model = max(models.values(), key=pycolmap.Reconstruction.num_reg_images, default=None)
    states = [
        (step, _rows(model, len(problem.frames)), time.monotonic() - started)
        for step in _improve(model, problem.calibrated)
    ]
    np.savez(path, *zip(*states, strict=True))


def solve(problem: Problem, features: Features, mapper: Mapper) -> Iterator[Result]:
    """Yield the mapper's own result, and those after more bundle adjustment."""
    pycolmap.logging.minloglevel = pycolmap.logging.Level.FATAL.value
    inputs = {
        'version': pycolmap.__version__,
        'cores': core_count(),
        'lens': repr(problem.footage.camera) if problem.calibrated else None,
        'frames': problem.frames.tolist(),
        'pairs': problem.pairs.tolist(),
        'outlines': None if problem.outlines is None else problem.outlines.tolist(),
        'features': features,
    }
    files = [Path(__file__), *problem.footage.files]
    matched = cached(_FOLDER / 'matches', inputs, files, lambda to: _match(problem, features, to))
    path = cached(
        _FOLDER / f'{mapper}.npz',
        matched.name,
        [],
        lambda to: _map(problem, matched, features, mapper, to),
    )
    setting = f'{features} features, {mapper}' + ('' if problem.outlines is None else ', masked')
    with np.load(path) as stored:
        for step, rows, seconds in zip(*stored.values(), strict=True):
            yield Result(f'{setting}, {step}', Pose.from_row(rows), float(seconds))
