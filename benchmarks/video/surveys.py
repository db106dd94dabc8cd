"""The surveys of the real recordings that came without points. All are model-labelled.

Nobody measured these places with a ruler. They set a frame and a rough scale, and are no truth.
"""

from collections.abc import Sequence

from ros2_posenet.sensors.survey import Survey, SurveyPoint

type _Pixels = Sequence[tuple[float, float]]


def _survey(
    sigma_m: float, frames: Sequence[int], points: dict[tuple[float, float, float], _Pixels]
) -> Survey:
    return Survey(
        sigma_m=sigma_m,
        points=tuple(
            SurveyPoint(xyz=xyz, pixels=dict(zip(frames, pixels, strict=True)))
            for xyz, pixels in points.items()
        ),
    )


# Corners on coral, tracked by KLT and triangulated with colmap.tum, whose unit passes for a metre.
REEF_ORIGIN = (0.1, -0.15, 0.1)  # In the frame of colmap.tum.
REEF = _survey(
    0.01,
    (0, 60, 100, 140),
    {
        (-0.5471, -0.2135, 0.2587): ((665, 602.6), (686.2, 669.7), (735.9, 706.2), (758, 766)),
        (0.0393, 0.4234, 0.0591): ((1153.3, 448.2), (1229.6, 481.4), (1322, 491.7), (1400, 513)),
        (-0.1186, 0.5452, -0.0599): ((1265, 345.9), (1364.1, 375.7), (1482.9, 379.9), (1594, 397)),
        (0.4616, -0.8176, -0.2295): ((382.9, 317.6), (413.3, 317.7), (471.6, 309.7), (501, 302)),
    },
)
# SIFT matches on the legs, placed with the right camera's frame 25, 2,220 px and a 0.3 m baseline.
TRIPOD = _survey(
    0.01,
    (20, 25, 28, 34),
    {
        (0.0904, -0.3346, 0.2429): ((719, 539.9), (644.6, 626.4), (599.6, 722.2), (643.2, 915.2)),
        (-0.0953, 0.2775, 0.0061): (
            (1028.9, 418.6),
            (1085.6, 461.4),
            (1180.7, 505.2),
            (1163.3, 729.9),
        ),
        (-0.041, 0.2424, -0.32): ((1005.1, 255), (1053.2, 229.7), (1134.7, 200.6), (1118.1, 454.9)),
    },
)
TRIPOD_SHOWN = range(8, 47)  # In the other pairs the legs can hardly be told from the water.
# The centres of the four yellow stickers. The scale takes a breaker to be an inch wide.
BREAKER = _survey(
    0.001,
    (0, 30, 70, 110),
    {
        (0, -0.034, -0.038): ((806.1, 264), (691.9, 412.8), (795.4, 266.2), (595.1, 230.4)),
        (0, 0.0335, -0.038): ((1122.8, 283), (1250.5, 434.7), (1305.7, 226.4), (1174.7, 247.4)),
        (0, -0.0339, 0.0397): ((797.6, 610.4), (703.5, 964.7), (834.4, 825.2), (612.2, 845.3)),
        (0, 0.0351, 0.0381): ((1103.1, 626), (1209.8, 974.1), (1339.1, 830.1), (1149.9, 843.2)),
    },
)
