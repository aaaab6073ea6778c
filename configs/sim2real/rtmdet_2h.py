# The default recipe of `mmsynssl sim2real`: within two hours on two cores.
_base_ = ['_rtmdet.py', '_stages.py']
