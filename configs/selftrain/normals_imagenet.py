# Tables 1 and 2, "ImageNet labels".
_base_ = ['normals_f.py', '_imagenet_labels.py']

model = _base_.imagenet_labels
