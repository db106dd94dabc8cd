"""Reads a lens as ROS, OpenCV and Kalibr save it, and as `ros2 topic echo` prints it."""

from pathlib import Path
from typing import Any, Literal, Self
from xml.etree import ElementTree

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator

from ros2_posenet.geometry.camera import Camera, is_rectified
from ros2_posenet.util.errors import ConfigError
from ros2_posenet.util.settings import validate
from ros2_posenet.util.yaml_files import parse_documents, read_small_text

_POINTS = 'Write decimals with a point, as in 0.25, not with a comma'
_RAW_ONLY = (
    'This seems to calibrate raw images, and the topic is of rectified ones. Use the raw topic. '
    'If it was made from the rectified images, give its numbers as camera.intrinsics.'
)
_LENGTHS = (0, 4, 5, 8, 12, 14)


def _named(*names: str, **options: Any) -> Any:
    return Field(validation_alias=AliasChoices(*names), **options)


class _Matrix(BaseModel):
    """Given as rows, cols and data, as a list, or as a list of rows."""

    data: list[float]

    @model_validator(mode='before')
    @classmethod
    def _from_list(cls, given: Any) -> Any:
        if not isinstance(given, list):
            return given
        nested = all(isinstance(row, list) for row in given)
        return {'data': [value for row in given for value in row] if nested else given}


class _Region(BaseModel):
    x_offset: int = 0
    y_offset: int = 0
    width: int = 0
    height: int = 0


class _CameraInfo(BaseModel):
    """A camera_calibration file, an OpenCV FileStorage or a printed message, in lower case."""

    model_config = ConfigDict(allow_inf_nan=False)

    matrix: _Matrix = _named('camera_matrix', 'cameramatrix', 'k', 'mtx')
    distortion: _Matrix = _named(
        'distortion_coefficients', 'dist_coeffs', 'distcoeffs', 'dist_coeff', 'dist', 'd'
    )
    projection: _Matrix = _named('projection_matrix', 'p', default=_Matrix(data=[0] * 12))
    size: tuple[int, int] | None = _named(
        'image_size', 'imagesize', 'resolution', 'cameraresolution', default=None
    )
    width: int = _named('image_width', 'width', default=0)
    height: int = _named('image_height', 'height', default=0)
    distortion_model: str = ''
    fisheye_model: bool | None = None  # As OpenCV's calibration tutorial writes it.
    binning_x: int = Field(0, ge=0)
    binning_y: int = Field(0, ge=0)
    roi: _Region = _Region()

    @property
    def k(self) -> list[float]:
        return self.matrix.data

    @property
    def d(self) -> list[float]:
        return self.distortion.data

    @property
    def p(self) -> list[float]:
        return self.projection.data if len(self.projection.data) == 12 else [0] * 12

    @model_validator(mode='after')
    def _complete(self) -> Self:
        self.width, self.height = self.size or (self.width, self.height)
        if not (self.width and self.height):
            raise ValueError("the images' size is missing. Add image_width and image_height")
        if self.fisheye_model is not None:
            self.distortion_model = 'equidistant' if self.fisheye_model else 'plumb_bob'
        if len(self.k) != 9 or self.k[6:] not in ([0, 0, 1], [0, 0, 0]):
            raise ValueError(f'camera_matrix must be [fx, 0, cx, 0, fy, cy, 0, 0, 1]. {_POINTS}')
        if len(self.d) not in _LENGTHS:
            raise ValueError(
                f'{len(self.d)} distortion coefficients are given, not 4, 5, 8, 12 or 14. {_POINTS}'
            )
        if len(self.d) == 4 and any(self.d) and not self.distortion_model:
            raise ValueError('distortion_model is missing. Add it: plumb_bob or equidistant')
        return self

    def camera(self, rectified: bool) -> Camera:
        if not self.k[0]:
            raise ConfigError('The camera is uncalibrated: its focal length is 0. Calibrate it.')
        if (camera := Camera.from_info(self, rectified)) is None:
            raise ConfigError(_RAW_ONLY)
        return camera


class _KalibrCamera(BaseModel):
    camera_model: Literal['pinhole']
    intrinsics: tuple[float, float, float, float]
    resolution: tuple[int, int]
    distortion_model: Literal['radtan', 'equidistant', 'equi', 'none']
    distortion_coeffs: list[float] = Field([], max_length=4)
    rostopic: str = ''

    def camera(self, rectified: bool) -> Camera:
        if rectified and any(self.distortion_coeffs) and not is_rectified(self.rostopic):
            raise ConfigError(_RAW_ONLY)
        model = 'equidistant' if self.distortion_model.startswith('equi') else 'plumb_bob'
        distortion = () if self.distortion_model == 'none' else tuple(self.distortion_coeffs)
        return Camera(*self.resolution, *self.intrinsics, model, distortion)


def _parse_xml(text: str, path: Path) -> dict[str, Any]:
    """Return an OpenCV FileStorage's numbers and matrices."""

    def words(element: ElementTree.Element) -> str | list[str]:
        split = (element.text or '').replace('"', '').split()
        return split[0] if len(split) == 1 else split

    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ConfigError(f'{path} is not valid XML ({error}). Save it again.') from None
    return {entry.tag: {part.tag: words(part) for part in entry} or words(entry) for entry in root}


def _kalibr_camera(cameras: dict[str, Any], topic: str, path: Path) -> Any:
    """Return the camera of a camchain that was calibrated on this topic, or its only one."""
    ours = [
        camera
        for camera in cameras.values()
        if f'{topic}/'.startswith(f'/{str(camera.get("rostopic")).strip("/")}/')
    ]
    if len(chosen := ours or list(cameras.values())) > 1:
        raise ConfigError(
            f'{path} holds {" and ".join(cameras)}, and not just one has the rostopic {topic}. '
            'Correct that, or keep only the right camera in the file.'
        )
    return chosen[0]


def require_whole_decimals(camera: Camera, path: Path) -> None:
    """Refuse coefficients that were typed with decimal commas, and so split into two each."""
    values = camera.distortion
    tangential = () if camera.fisheye else values[2:4]
    whole = any(values) and all(value.is_integer() for value in values)
    if whole or any(abs(value) >= 1 for value in tangential):
        raise ConfigError(f'{path}: no lens has the distortion {list(values)}. {_POINTS}.')


def load_calibration(path: Path, topic: str = '') -> Camera:
    """`topic` is that of the images, and chooses a Kalibr camera, or the rectified lens."""
    text = read_small_text(path).lstrip()
    # A printed topic goes on with the same message again, and may end in the middle of one.
    content = _parse_xml(text, path) if text[:1] == '<' else next(parse_documents(text, path), None)
    kind: type[_CameraInfo | _KalibrCamera] = _CameraInfo
    if isinstance(content, dict):
        content = {str(key).lower(): value for key, value in content.items()}
        chain = {k: v for k, v in content.items() if isinstance(v, dict) and 'intrinsics' in v}
        if chain:
            kind = _KalibrCamera
            content = _kalibr_camera(chain, topic, path)
    file: _CameraInfo | _KalibrCamera = validate(kind, content, path)
    try:
        camera = file.camera(is_rectified(topic))
    except ConfigError as error:
        raise ConfigError(f'{path}: {error}') from None
    require_whole_decimals(camera, path)
    return camera
