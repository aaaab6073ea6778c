"""The checkpoint that the work directory of self-training stands for."""

import pytest

from mmsynssl.apis.work_directory import find_model_checkpoint
from mmsynssl.utils import write_json


def write_stages(root, *names):
    for name in names:
        (root / name).mkdir()
        (root / name / 'iter_1.pth').touch()
        (root / name / 'last_checkpoint').write_text('iter_1.pth')


def test_last_student_is_selected(tmp_path):
    write_stages(
        tmp_path, 'student_ft', 'student_ft_2', 'student_ft_3.old', 'teacher'
    )
    expected = tmp_path / 'student_ft_2/iter_1.pth'
    assert find_model_checkpoint(tmp_path) == expected
    # A student that was not fine-tuned counts once the run has finished.
    (tmp_path / 'teacher').rename(tmp_path / 'student_3')
    assert find_model_checkpoint(tmp_path) == expected
    (tmp_path / 'table.json').touch()
    assert find_model_checkpoint(tmp_path).parent.name == 'student_3'


@pytest.mark.parametrize(
    'expected', ['control/best_mIoU_iter_1.pth', 'student_ft/iter_1.pth']
)
def test_moved_directory_gives_the_checkpoint_that_scores_name(
    tmp_path, expected
):
    write_stages(tmp_path, 'student_ft', 'control')
    (tmp_path / 'control/best_mIoU_iter_1.pth').touch()
    write_json(tmp_path / 'scores.json', dict(checkpoint=f'/old/{expected}'))
    assert find_model_checkpoint(tmp_path) == tmp_path / expected
