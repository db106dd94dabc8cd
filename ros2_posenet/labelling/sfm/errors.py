"""Why a video gives no map, and what to film instead."""

from ros2_posenet.util.errors import DataError

_HOW_TO_FILM = (
    'Film the panel from within a metre or two, in steady light, while moving sideways, up and '
    'down, and closer.'
)


def too_few_frames(name: str, count: int, least: int) -> DataError:
    return DataError(
        f'{name} has {count} usable frames, and at least {least} are needed. {_HOW_TO_FILM}'
    )


def only_water(name: str) -> DataError:
    return DataError(
        f'{name} shows only water, or too little texture: no corners can be followed from frame '
        f'to frame. {_HOW_TO_FILM}'
    )


def no_parallax(name: str) -> DataError:
    return DataError(
        f'The camera in {name} only pans or stands still, so there is no parallax to tell depth '
        f'by. {_HOW_TO_FILM}'
    )


def too_little_texture(name: str) -> DataError:
    return DataError(
        f'{name} shows too little texture that stays in place: the corners in it agree on no one '
        f'rigid scene. {_HOW_TO_FILM}'
    )


def unrelated_pieces(name: str, located: str, others: str) -> DataError:
    return DataError(
        f'{name} breaks into unrelated pieces: frames {located} show one scene, and frames '
        f'{others} cannot be joined to it. Cut the video to the part that shows the panel, or '
        'film it in one go.'
    )
