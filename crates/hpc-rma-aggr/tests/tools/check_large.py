"""Checks the large file that `ours.rs` has written to the current folder."""
import zlib

import h5py

with h5py.File("large.h5") as file:
    large, checksum = file["large"], 0
    assert large.shape == (1100, 1 << 20) and list(file["later"]) == [0, 1]
    for row in large:
        checksum = zlib.crc32(row, checksum)
    assert checksum == large.attrs["hpc_crc32"]
