"""What mapping yields, and its file: a model's map.npz with one more member, about.json."""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

from ros2_posenet.config.mapping import MappingConfig
from ros2_posenet.model.uncertainty import Uncertainty
from ros2_posenet.model.valve_map import ValveMap
from ros2_posenet.util.errors import DataError
from ros2_posenet.util.staging import replacing

_ABOUT = 'about.json'
_VERSION = 1


@dataclass(frozen=True, eq=False)
class CalibratedMap:
    """A map, with the uncertainty of the poses that it gives."""

    valve_map: ValveMap
    uncertainty: Uncertainty
    config: MappingConfig  # That it was made with.
    inherited_landmarks: bool = False  # Whether they are those of an older map.

    def save(self, path: Path) -> None:
        """A kill or a power cut leaves the old file or the new one."""
        about = {
            'format_version': _VERSION,
            'uncertainty': self.uncertainty.model_dump(mode='json'),
            'config': self.config.model_dump(mode='json'),
            'inherited_landmarks': self.inherited_landmarks,
        }
        buffer = io.BytesIO(self.valve_map.pack())
        with zipfile.ZipFile(buffer, 'a') as archive:
            archive.writestr(_ABOUT, json.dumps(about, indent=1))
        with replacing(path) as file:
            file.write(buffer.getvalue())

    @staticmethod
    def load(path: Path) -> CalibratedMap:
        try:
            with zipfile.ZipFile(path) as archive:
                about = json.loads(archive.read(_ABOUT))
            if about['format_version'] > _VERSION:
                raise DataError(f'{path} comes from a newer ros2_posenet. Upgrade to use it.')
            return CalibratedMap(
                ValveMap.unpack(path.read_bytes()),
                Uncertainty.model_validate(about['uncertainty']),
                MappingConfig.model_validate(about['config']),
                about['inherited_landmarks'],
            )
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise DataError(
                f'{path} is not a whole map ({error!s:.80}). Remove it, and map again.'
            ) from None
