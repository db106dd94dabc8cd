import numpy as np
import pytest
import trimesh

from ros2_posenet.data.mesh import load_mesh

BOX = trimesh.creation.box((0.1, 0.3, 0.2))


@pytest.mark.parametrize('kind', ['obj', 'stl_ascii'])
@pytest.mark.parametrize('encoding', ['utf-8-sig', 'utf-16', 'cp1252'])
@pytest.mark.parametrize('space', [' ', '\t'])
def test_a_text_mesh_from_windows_reads_the_same(tmp_path, kind, encoding, space):
    text = BOX.export(file_type=kind).replace('solid ', 'solid Gehäuse') + '# 90°\n' * (
        kind == 'obj'
    )
    path = tmp_path / f'box.{kind[:3].upper()}'
    path.write_bytes(text.replace(' ', space).replace('\n', '\r\n  ').encode(encoding))
    assert np.allclose(load_mesh(path).triangles, BOX.triangles)


def test_a_binary_stl_may_begin_like_a_text_one(tmp_path):
    (tmp_path / 'box.stl').write_bytes(b'solid \xe4' + BOX.export(file_type='stl')[7:])
    assert np.allclose(load_mesh(tmp_path / 'box.stl').triangles, BOX.triangles)
