import numpy as np
import pytest
from numpy.testing import assert_allclose

from ros2_posenet.data.qtm import read_qtm
from ros2_posenet.labelling.bodies import read_pose_file
from ros2_posenet.util.errors import DataError

TITLES = 'X\tY\tZ\tRoll\tPitch\tYaw\tResidual\t' + '\t'.join(f'Rot[{n}]' for n in range(9))


def qtm_text(bodies, hertz, first_frame=None):
    """Write poses as QTM does. The angles are nonsense, so a reader that uses them fails."""
    count = len(next(iter(bodies.values())))
    lines = [
        f'NO_OF_FRAMES\t{count}',
        f'FREQUENCY\t{hertz}',
        'DESCRIPTION\t--',
        'DATA_INCLUDED\t6D',
    ]
    lines.append('\t'.join(['BODY_NAMES', *bodies]))
    lines.append('Frame\tTime\t' * bool(first_frame) + ''.join(f'{b} {TITLES}\t\t' for b in bodies))
    for n in range(count):
        cells = [first_frame + n, (first_frame + n - 1) / hertz] if first_frame else []
        for poses in bodies.values():
            pose = poses[n]
            values = [*1e3 * pose.xyz, 7, 7, 7, 0.5, *pose.rotation.T.ravel()]
            cells += [f'{v:.5f}' if pose.valid else '' for v in values] + ['']
        lines.append('\t'.join(map(str, cells)))
    return '\r\n'.join(lines) + '\r\n'


EXPORT = (
    'NO_OF_FRAMES\t4\r\nFREQUENCY\t100\r\nDATA_INCLUDED\t6D\r\nBODY_NAMES\tmy rov\r\n'
    f'Frame\tTime\tmy rov {TITLES}\t\r\n'
    '11\t0.10\t1000\t-20\t3\t0\t0\t90\t0.4\t0\t1\t0\t-1\t0\t0\t0\t0\t1\t\r\n'
    '12\t0.11' + '\t' * 17 + '\r\n13\t0.12' + '\t0' * 16 + '\t\r\n'
    '14\t0.13\t0\t0\t0\t0\t0\t0\t-1\t1\t0\t0\t0\t1\t0\t0\t0\t1\t\r\n'
)


def read(tmp_path, text):
    (tmp_path / 'a.tsv').write_bytes(text.encode())
    return read_qtm(tmp_path / 'a.tsv')


@pytest.mark.parametrize(
    'text',
    [
        EXPORT,
        EXPORT.replace('Y\t100', 'Y\tEXT'),
        EXPORT.replace('.', ',').replace('Y\t100', 'Y\t100,00'),
        EXPORT.replace('.', ',').replace('\t', ';'),
        EXPORT.replace('\r\n13', '\r\n  \r\n13'),
        '\ufeff' + EXPORT + '\r\n\t\t\r\n',
        EXPORT.replace('\t\r', '').replace('\r', ''),
    ],
)
def test_millimetres_column_major_and_every_way_of_being_lost(tmp_path, text):
    body = read(tmp_path, text)['my rov']
    assert body.stamp_ns.tolist() == [n * 10**7 for n in range(10, 14)]
    assert body.poses.valid.tolist() == [True, False, False, False]
    assert_allclose(body.poses[0].apply((1, 0, 0)), (1, 0.98, 0.003), atol=1e-12)


def test_an_external_trigger_takes_the_times_as_they_came(tmp_path, truth):
    uneven = EXPORT.replace('Y\t100', 'Y\tEXT').replace('0.12', '0.127')
    assert read(tmp_path, uneven)['my rov'].stamp_ns[2] == 127_000_000
    with pytest.raises(DataError, match='no Time column'):
        read(tmp_path, qtm_text({'a': truth.poses[:9]}, 'EXT'))


@pytest.mark.parametrize('encoding', ['cp1252', 'utf-16'])
def test_a_body_keeps_its_name_in_a_windows_encoding(tmp_path, encoding):
    (tmp_path / 'a.txt').write_bytes(EXPORT.replace('my rov', 'Kjøl').encode(encoding))
    assert read_pose_file(tmp_path / 'a.txt', 'Kjøl').poses.xyz[0, 0] == 1


@pytest.mark.parametrize('first_frame', [None, 1])
def test_several_bodies_with_and_without_frame_numbers(tmp_path, truth, first_frame):
    bodies = {'a': truth.poses[:9].only(np.arange(9) > 1), 'b': truth.poses[9:18]}
    for name, body in read(tmp_path, qtm_text(bodies, 50, first_frame)).items():
        assert body.stamp_ns[5] == 10**8
        assert_allclose(body.poses.row(), bodies[name].row(), atol=2e-5)


@pytest.mark.parametrize(
    ('old', 'new', 'message'),
    [
        ('\t6D', '\t3D', '3D export'),
        ('FRAMES\t4', 'FRAMES\t9', 'declares 9 frames but holds 4'),
        ('0.4', '0.4 mm', 'line 6'),
        ('\t', ' ', 'lacks the header'),
        ('Frame\tTime', 'Frame\tTime\tNote', 'not in the order'),
        ('FRAMES\t4', 'FRAMES\t0', 'declares 0 frames'),
        ('0\t1\t0\t-1', '0\t2\t0\t-1', 'not rotations'),
    ],
)
def test_a_bad_export_is_refused_with_its_cause(tmp_path, old, new, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, EXPORT.replace(old, new))
