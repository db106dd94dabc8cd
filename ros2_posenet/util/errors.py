"""Errors that a user can mend. Commands print them as one line; bugs keep their traceback."""


class PoseNetError(Exception):
    """A problem with the input. The message names the cause and the remedy."""


class ConfigError(PoseNetError):
    """A bad rig file, calibration or option."""


class BagError(PoseNetError):
    """A recording that cannot be read, or lacks what the rig file names."""


class DataError(PoseNetError):
    """A set or trajectory that cannot be read, or cannot serve the job."""


class ImageError(PoseNetError):
    """One frame that cannot be decoded."""


class ModelError(PoseNetError):
    """A model that cannot be loaded or run."""
