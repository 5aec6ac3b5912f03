"""The code that runs inside a command's processes, as the package `_pytest_trt_recorder`.

The command may use another Python than pytest does. So this needs only the standard library of
Python 3.8, and its imports are relative.
"""
