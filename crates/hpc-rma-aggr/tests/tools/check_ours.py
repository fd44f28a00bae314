"""Checks the files that `ours.rs` has written to the current folder, and the stored sample."""
import pathlib
import shutil
import subprocess
import zlib

import h5py
import numpy as np
import yt
from numpy.testing import assert_array_equal
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOHDF import vtkHDFReader


def same(found, expected):
    assert_array_equal(found[()], expected, strict=True)


def check_crc(_, item):
    if isinstance(item, h5py.Dataset):
        assert item.attrs["hpc_crc32"] == zlib.crc32(item[()].tobytes()), item


shutil.copy(pathlib.Path(__file__).parent.parent / "hdf5/sample.h5", ".")
for path in pathlib.Path().iterdir():
    # HDF5's library goes through all of a group's links to find each member.
    if path.name == "many.h5":
        continue
    dump = subprocess.run(["h5dump", path], capture_output=True, check=True)
    assert not dump.stderr, dump.stderr
    with h5py.File(path) as file:
        file.visititems(check_crc)

with h5py.File("sample.h5") as file:
    i, j, k = np.indices((5, 4, 6))
    same(file["fields/density"], (100 * i + 10 * j + k + 0.5).astype("f4"))
    same(file["Teilchen/位置"], np.outer(np.arange(7), [1, -0.1, 1e100]))
    same(file["Teilchen/none"], np.zeros((0, 2), "u2"))
    assert file["fields/density"].attrs["unit"] == "g/cm³" and not len(file["fields/empty"])
    header = file["Header"].attrs
    same(header["cell"], np.array([[1, 2], [3, -4]], "i4"))
    same(header["nothing"], np.zeros(0, "f4"))
    assert (header["Time"], header["periodic"], list(header["axes"])) == (0.25, True, ["x", "", "ζ"])

# HDF5's own library can add to the file, past the size at which it rebuilds a group.
with h5py.File("sample.h5", "r+") as file:
    for index in range(20):
        file[f"fields/new {index}"] = index
        file["Header"].attrs[f"new {index}"] = f"text {index}"
with h5py.File("sample.h5") as file:
    assert len(file["fields"]) == 22 and list(file["Header"].attrs["axes"]) == ["x", "", "ζ"]

rows = np.arange(5)
with h5py.File("types.h5") as file:
    for name in "i8 i16 i32 i64 u8 u16 u32 u64 f16 f32 f64".split():
        dtype = np.dtype(f"{name[0]}{int(name[1:]) // 8}")
        same(file[name], (rows - 2).astype(dtype))
        if name != "f16":
            same(file.attrs[name], dtype.type((np.finfo if name[0] == "f" else np.iinfo)(dtype).max))
    same(file["bool"], rows == 3)
    same(file["c64"], (rows + 0.5j).astype("c8"))
    same(file["c128"], (0.1 + 1j * rows).repeat(6).reshape(5, 3, 2))
    assert file["c64"].attrs["pole"] == 1 - 2j

with h5py.File("many.h5") as file:
    assert file.attrs["long"] == "é" * 100_000 and len(file["all"]) == 3000
    for index in range(0, 3000, 111):
        dataset = file[f"all/{index}"]
        check_crc(index, dataset)
        assert list(dataset) == [index] * 5 and list(dataset.attrs["labels"]) == [str(index)] * 25

for name, points, cells in [("volume", 60, 24), ("plane", 20, 12), ("particles", 5, 5)]:
    reader = vtkHDFReader()
    reader.SetFileName(f"{name}.vtkhdf")
    reader.Update()
    data = reader.GetOutput()
    assert (data.GetNumberOfPoints(), data.GetNumberOfCells()) == (points, cells), name
    places = vtk_to_numpy(data.GetPointData().GetArray("place"))
    assert_array_equal(places, [data.GetPoint(point) for point in range(points)])
assert [data.GetCell(cell).GetPointId(0) for cell in range(5)] == list(range(5))

snapshot = yt.load("gadget.hdf5")
particles = snapshot.all_data()
assert type(snapshot).__name__ == "GadgetHDF5Dataset" and not snapshot.cosmological_simulation
assert float(snapshot.current_time.to("code_time")) == 0.25
assert_array_equal(snapshot.domain_width.d, [8, 8, 8])
assert_array_equal(particles["PartType1", "ParticleIDs"].d, 10 + rows)
assert_array_equal(particles["PartType1", "Coordinates"].d[:, 0], rows + 0.5)
assert_array_equal(particles["PartType1", "Masses"].d, [1.5] * 5)
