"""One trajectory, as each tool and spreadsheet saves it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ros2_posenet.data.tum import read_tum
from ros2_posenet.util.errors import DataError
from test.helpers import T0

STAMPS = [T0 + n * 40_000_000 for n in range(100)]
POSE = {'x': 1.5, 'y': -2.25, 'z': 3.0, 'qx': 0.1, 'qy': -0.3, 'qz': 0.3, 'qw': 0.9}
PLAIN = '{s} {x} {y} {z} {qx} {qy} {qz} {qw}'
W_FIRST = '{s} {x} {y} {z} {qw} {qx} {qy} {qz}'


def read(tmp_path, header, form, stamps=STAMPS, change=str, encoding='utf-8'):
    rows = [
        form.format(s=f'{ns // 10**9}.{ns % 10**9:09}', ms=ns // 10**6, ns=ns, n=n, **POSE)
        for n, ns in enumerate(stamps)
    ]
    (tmp_path / 'a').write_text('\n'.join([header, *map(change, rows)]), encoding)
    return read_tum(tmp_path / 'a')


def assert_right(trajectory, stamps=STAMPS):
    assert trajectory.stamp_ns.tolist() == stamps
    assert_allclose(trajectory.poses.row(), [[*POSE.values()]] * len(stamps), atol=1e-12)


EUROC = '#timestamp [ns], p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], '
ROSTOPIC = '%time,field.header.seq,field.header.stamp,field.header.frame_id,' + ','.join(
    [*(f'field.pose.position.{a}' for a in 'xyz'), *(f'field.pose.orientation.{a}' for a in 'xyzw')]
)


@pytest.mark.parametrize(
    ('header', 'form'),
    [
        ('# ground truth trajectory\n# timestamp tx ty tz qx qy qz qw', PLAIN),
        ('Dive 3, port side\n\ntime x y z qx qy qz qw', PLAIN),
        ('# timestamp tx ty tz qw qx qy qz', W_FIRST),
        ('# timestamp tx ty tz qw qx qy qz\n# recorded at 25 Hz', W_FIRST),
        ('"Time (s)","X","Y","Z","Q0","Q1","Q2","Q3"', W_FIRST.replace(' ', ',')),
        ('# format: time, position (x y z), quaternion (w x y z)', W_FIRST),
        ('', PLAIN.replace(' ', ', ')),
        ('', PLAIN.replace('{s}', '{ns}')),
        ('', PLAIN.replace('{s}', '{ms}').replace(' ', ',')),
        ('t x_mm y_mm z_mm qx qy qz qw', PLAIN.replace('{x} {y} {z}', '1500 -2250 3000')),
        (
            EUROC + 'q_RS_y [], q_RS_z [], v_RS_R_x [m s^-1]',
            '{ns},{x},{y},{z},{qw},{qx},{qy},{qz},7',
        ),
        (ROSTOPIC, '5,{n},{ns},map,{x},{y},{z},{qx},{qy},{qz},{qw}'),
    ],
)
def test_headers_separators_and_units(tmp_path, header, form):
    assert_right(read(tmp_path, header, form))


@given(st.permutations(['s', *POSE]), st.sampled_from(' \t,;'), st.booleans(), st.booleans())
def test_the_header_decides_the_order(tmp_path_factory, names, separator, commas, windows):
    header = separator.join(names).replace('s', 'timestamp')
    form = separator.join(f'{{{name}}}' for name in names)
    point = ',' if commas and separator != ',' else '.'
    options = {'change': lambda row: row.replace('.', point)}
    options['encoding'] = 'utf-16' if windows else 'utf-8'
    assert_right(read(tmp_path_factory.mktemp('tum'), header, form, **options))


@pytest.mark.parametrize('start_s', [0, 2, 1700])
def test_nanoseconds_that_count_from_a_start(tmp_path, start_s):
    stamps = [ns - T0 + start_s * 10**9 for ns in STAMPS]
    assert_right(read(tmp_path, '', PLAIN.replace('{s}', '{ns}'), stamps), stamps)


def test_rounded_stamps_are_refused_and_a_rare_clash_gives_no_pose(tmp_path):
    moving = PLAIN.replace('{x}', '{n}')
    with pytest.raises(DataError, match='probably rounded'):
        read(tmp_path, '', moving, [round(ns, -8) for ns in STAMPS])
    clashing = read(tmp_path, '', moving, [*STAMPS, STAMPS[7]])
    assert np.flatnonzero(~clashing.poses.valid).tolist() == [7]
    assert_right(read(tmp_path, '', PLAIN, STAMPS * 2))


@pytest.mark.parametrize(
    ('header', 'form'),
    [
        ('# converted from wxyz', PLAIN),
        ('time north east down qw qx qy qz', W_FIRST),
        ('t x y z q1 q2 q3 q4', PLAIN),
        ('', '{n} ' + PLAIN),
    ],
)
def test_columns_in_doubt_are_not_guessed(tmp_path, header, form):
    with pytest.raises(DataError, match='in doubt which is which'):
        read(tmp_path, header, form)


def test_a_bad_first_row_is_no_title(tmp_path):
    with pytest.raises(DataError, match='line 1, is not a pose'):
        read(tmp_path, 'n/a 1 2 3 0 0 0 1', PLAIN)
