# The tables that one checkpoint fills. Table 5 has its own pre-training.
_base_ = ['table1.py', 'table2.py', 'table3.py', 'table4.py']
