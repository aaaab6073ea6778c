import pytest

from mmsynssl.utils import (
    UserError,
    atomic_write,
    read_lines,
    read_xml,
    write_json,
)


def test_read_lines_accepts_windows_files(tmp_path):
    (tmp_path / 'list').write_bytes(b'\xef\xbb\xbfa\r\n\r\n b \r\n')
    assert read_lines(tmp_path / 'list') == ['a', 'b']


def test_failed_write_keeps_old_file(tmp_path):
    (tmp_path / 'a').write_text('old')
    with (
        pytest.raises(UserError),
        atomic_write(tmp_path / 'a') as temporary_path,
    ):
        temporary_path.write_text('ne')
        raise OSError
    assert [f.read_text() for f in tmp_path.iterdir()] == ['old']


@pytest.mark.parametrize('start', [b'', b'\xef\xbb\xbf', b'\xef\xbb\xbf\r\n '])
def test_read_xml_accepts_leading_bom_and_whitespace(tmp_path, start):
    text = '<?xml version="1.0"?>\r\n\r\n<a><name>café</name></a>\r\n\r\n'
    (tmp_path / 'a.xml').write_bytes(start + text.encode())
    assert read_xml(tmp_path / 'a.xml').findtext('name') == 'café'


def test_undecodable_text_is_reported(tmp_path):
    (tmp_path / 'a').write_text('<a>', encoding='utf-16')
    for read, format_name in (read_lines, 'UTF-8'), (read_xml, 'XML'):
        with pytest.raises(UserError, match=f'a as {format_name}'):
            read(tmp_path / 'a')


def test_output_path_below_file_is_reported(tmp_path):
    (tmp_path / 'a').touch()
    with pytest.raises(UserError, match='Cannot create the directory'):
        write_json(tmp_path / 'a/b.json', {})
