"""All the thresholds that a model stores."""

from ros2_posenet.config.fusion import FusionConfig
from ros2_posenet.config.localization import LocalizationConfig
from ros2_posenet.config.mapping import MappingConfig
from ros2_posenet.config.self_calibration import SelfCalibrationConfig
from ros2_posenet.util.settings import Settings


class ModelConfig(Settings):
    mapping: MappingConfig = MappingConfig()
    localization: LocalizationConfig = LocalizationConfig()
    fusion: FusionConfig = FusionConfig()
    self_calibration: SelfCalibrationConfig = SelfCalibrationConfig()
    max_noise_model_shift_m: float = 0.05
    """The learned noise model rests while the origin lies further from where it was trained."""
