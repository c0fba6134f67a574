"""A program whose second PE is late. It ends without a finalize."""

import time

import numpy as np

import isomem

isomem.init()
array = isomem.zeros(4, "int64")
for _ in range(100):
    isomem.put(array, np.arange(4), 1 - isomem.my_pe())
time.sleep(0.5 * isomem.my_pe())
isomem.barrier()
