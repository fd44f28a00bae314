"""Fills the current folder with small files that use each structure, for `fuzzing.rs` to damage."""
import h5py
import numpy as np

data = np.arange(24).reshape(6, 4)
for version in ["earliest", "latest"]:
    with h5py.File(f"{version}.h5", "w", libver=version) as file:
        file["group/plain"], file["text"], file["complex"] = data, ["a", "bc"], [1j]
        file["fixed"] = np.array([b"a", b"bc"])
        file.create_dataset("filtered", data=data, chunks=(4, 3), compression="gzip", shuffle=True)
        file.create_dataset("checked", data=data, chunks=(3, 4), fletcher32=True, maxshape=(None, 4))
        file.create_dataset("holes", (6, 4), "f4", chunks=(2, 2), maxshape=(None, None))[0] = 1
        file.create_dataset("vectors", (2,), ("f4", 3))
        file["group"].attrs.update(number=1.5, text="abc", flags=[True, False])
