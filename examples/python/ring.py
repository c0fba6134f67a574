"""Passes a token round a ring of PEs, each of which adds its number.

oshrun -np 4 python ring.py
"""

from array import array

import isomem

isomem.init()
me, npes = isomem.my_pe(), isomem.n_pes()
inbox = isomem.zeros(1, "int64")  # every PE has one of each
arrived = isomem.zeros(1, "uint64")

if me != 0:
    isomem.wait_until(arrived, "==", 1)
isomem.put_signal(inbox, array("q", [inbox[0].tolist() + me]), arrived, 1, (me + 1) % npes)

if me == 0:
    isomem.wait_until(arrived, "==", 1)
    total = inbox[0].tolist()
    print(f"[{'SUCCESS' if total == sum(range(npes)) else 'FAILED'}] The PEs add up to {total}")
