# The standard split with 732 labeled images. It has not been run. The README
# describes the list ImageSets/Segmentation/train_732.txt.
_base_ = 'voc_few_1464.py'

train_dataloader = dict(dataset=dict(split='train_732'))
