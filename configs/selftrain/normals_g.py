# Table 1: f, f+FT and g+FT are the stages teacher, teacher_ft and student_ft.
_base_ = 'normals_f.py'

selftrain = dict(
    photos='{{$MMSYNSSL_DATA:data}}/imagenet/train', count=220_000
)
