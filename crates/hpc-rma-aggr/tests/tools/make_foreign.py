"""Fills the current folder with files of h5py, netCDF and NumPy, and lists what they hold in JSON."""
import json
import shutil

import h5py
import netCDF4
import numpy as np

TYPES = [order + code for order in "<>" for code in "i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()]
TYPES += ["?", np.dtype("longdouble").str]
readable, refused, arrays = [], [], []


def numbers(shape, dtype):
    values = (np.arange(np.prod(shape, dtype=int)) * 7 % 101).reshape(shape)
    return (values * (1 - 2j) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def entry(file, name, values):
    values = np.asarray(values)
    pairs = [[number.real, number.imag] for number in values.astype(complex).flat]
    return dict(file=file, name=name, shape=values.shape, values=pairs)


def fill(file):
    cube = numbers((7, 5, 6), "f8")
    for dtype in TYPES:
        file[f"types/{dtype}"] = numbers((4, 3), dtype)
    file["scalar"], file["empty"], file["ünï/コード"] = 2.5, np.zeros((0, 3)), [1, 2]
    file["link"], file["hard link"] = h5py.SoftLink("/ünï/コード"), file["scalar"]
    layouts = dict(
        chunked=dict(chunks=(3, 2, 4)),
        one_chunk=dict(chunks=cube.shape, compression="gzip"),
        gzip=dict(chunks=(2, 5, 6), compression="gzip"),
        shuffle=dict(chunks=(3, 3, 3), shuffle=True),
        all_filters=dict(chunks=(4, 2, 5), compression="gzip", shuffle=True, fletcher32=True),
        growing=dict(chunks=(1, 2, 2), maxshape=(None, 5, 6), fletcher32=True),
        growing_last=dict(chunks=(2, 2, 2), maxshape=(9, 5, None), compression="gzip"),
        growing_twice=dict(chunks=(1, 1, 2), maxshape=(None, None, 6), compression="gzip"),
        with_room=dict(chunks=(2, 2, 2), maxshape=(20, 20, 20)),
    )
    if file.libver[0] == "v200":
        del layouts["growing_twice"]["compression"]
        file.create_dataset("late", data=cube, maxshape=(None, None, 6), compression="gzip")
        refused.append(dict(file=file.filename, name="late", cause="two unlimited axes"))
    for name, layout in layouts.items():
        file.create_dataset(name, data=cube, **layout)
        holes = file.create_dataset(f"holes/{name}", cube.shape, ">i2", fillvalue=-3, **layout)
        holes[2:4, 1:3, :2] = 9
    file.create_dataset("odd bytes", data=numbers((7,), "u1"), chunks=(3,), fletcher32=True)
    file.create_dataset("many chunks", data=numbers((2100,), "u1"), chunks=(1,))
    file.create_dataset("unwritten", (3, 2), "f4", fillvalue=1.5)
    file.create_dataset("zeros", (3, 2), "f4", chunks=(1, 1), compression="gzip")
    file.create_dataset("shrunk", data=cube, chunks=(2, 2, 2)).resize((3, 5, 3))
    skipping = file.create_dataset("skipping", data=[1, 2, 3, 4], chunks=(2,), compression="gzip")
    skipping.id.write_direct_chunk((2,), np.array([7, 8]).tobytes(), filter_mask=1)
    file.create_dataset("vectors", (4,), ("f4", (2, 3)))[:] = numbers((4, 2, 3), "f4")
    file.create_dataset("chunked vectors", (5,), ("i2", 3), chunks=(2,))[:2] = numbers((2, 3), "i2")
    file.create_dataset("enum", data=[0, 42], dtype=h5py.enum_dtype(dict(a=0, b=42), basetype="i2"))
    compact, early = (h5py.h5p.create(h5py.h5p.DATASET_CREATE) for _ in range(2))
    compact.set_layout(h5py.h5d.COMPACT)
    file.create_dataset("compact", data=cube, dcpl=compact)
    early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    file.create_dataset("early", data=cube, chunks=(3, 2, 4), dcpl=early)
    # Many attributes push other messages into further blocks of the header.
    for index in range(7):
        file["gzip"].attrs[f"note {index}"] = np.arange(40)
    file.flush()
    for name in ["link", "hard link"]:
        readable.append(entry(file.filename, name, file[name][()]))
    file.visititems(
        lambda name, item: readable.append(entry(file.filename, name, item[()]))
        if isinstance(item, h5py.Dataset) and name != "late"
        else None
    )

    file["text/variable"] = ["α", "", "long " * 20]
    file["text/fixed"] = np.array(["α".encode(), b"", b"long " * 20])
    file.create_dataset("text/gzip", data=["α", "", "long " * 20], compression="gzip")
    file.create_dataset("text/shuffled", data=file["text/fixed"], shuffle=True, compression="gzip")
    file.create_dataset("text/refused", data=["a"], shuffle=True)
    file.create_dataset("text/holes", (100_000,), h5py.string_dtype(), chunks=(1000,), fillvalue="n/a")[1] = "b"
    file.create_dataset("wordy", (1_000_000,), h5py.string_dtype(), chunks=(1000,), fillvalue="x" * 1000)
    spaces = h5py.h5t.FORTRAN_S1.copy()
    spaces.set_size(4)
    file.create_dataset("text/spaces", data=np.array([b"a b", b"c"]), dtype=h5py.Datatype(spaces))
    header = file.create_group("Header").attrs
    header.update(fixed=np.bytes_("abc"), variable="größe", texts=["a", "bc"], flag=True)
    header.update(big=np.array([1, -2], ">i2"), matrix=np.eye(2), one=[3])
    header.update({f"number {index}": index for index in range(30)}, nothing=h5py.Empty("f4"))
    header["record"] = np.zeros((), "i4,f4")

    file.create_dataset("lzf", data=cube, compression="lzf")
    file.create_dataset("scaled", data=cube, scaleoffset=2)
    file.create_dataset("outside", data=cube, external=[(file.filename + ".raw", 0, cube.nbytes)])
    file.create_dataset("ragged", (2,), h5py.vlen_dtype("i4"))
    file.create_dataset("references", (2,), h5py.ref_dtype)
    file.create_dataset("vast", (1 << 40,), "f8", chunks=(1024,))
    file["records"], file["null"] = np.zeros(2, [("x", "f4"), ("id", "i8")]), h5py.Empty("f4")
    file["elsewhere"], file["nowhere"] = h5py.ExternalLink("a.h5", "/b"), h5py.SoftLink("/gone")
    file["circle"] = h5py.SoftLink("/circle")
    view = h5py.VirtualLayout(cube.shape, "f8")
    view[:] = h5py.VirtualSource(file["chunked"])
    file.create_virtual_dataset("mosaic", view)
    features = dict(
        lzf="filter \"lzf\"", scaled="scaleoffset", outside="external storage", null="null dataspace",
        ragged="variable length", references="holds references", vast="never written",
        records="compound type", elsewhere="external link", nowhere="link", circle="link",
        mosaic="virtual",
    )
    refused.extend(dict(file=file.filename, name=name, cause=cause) for name, cause in features.items())


for name, options in dict(
    earliest=dict(libver="earliest"),
    v108=dict(libver=("v108", "latest"), track_order=True),
    v110=dict(libver=("v110", "v114"), userblock_size=1024),
    latest=dict(libver="latest"),
    user_block=dict(libver="earliest", userblock_size=512),
).items():
    with h5py.File(f"{name}.h5", "w", **options) as file:
        fill(file)

with h5py.File("open.h5", "w", libver="latest") as file:
    file.flush()
    shutil.copy("open.h5", "unclosed.h5")

with netCDF4.Dataset("climate.nc", "w") as file:
    file.title = "größe"
    file.createDimension("time", None), file.createDimension("x", 6)
    file.createVariable("x", "f8", ("x",))[:] = numbers((6,), "f8")
    warmth = file.createGroup("air").createVariable("t", "f4", ("time", "x"), zlib=True, fill_value=-9)
    warmth[1], warmth[3], warmth.units = numbers((6,), "f4"), 1, "K"
    warmth.set_auto_mask(False)
    readable += [entry("climate.nc", "x", file["x"][:]), entry("climate.nc", "air/t", warmth[:])]

for dtype in TYPES + [np.dtype("clongdouble").str]:
    for order in "CF":
        name, values = f"{dtype} {order}.npy", numbers((3, 4, 2), dtype).copy(order)
        np.save(name, values)
        arrays.append(entry(name, "", values))
np.save("records.npy", np.zeros(2, "i4,f4"))
np.save("objects.npy", np.array([1, None]))
np.save("text.npy", np.array(["a", "b"]))

with open("list.json", "w") as file:
    json.dump(dict(readable=readable, refused=refused, arrays=arrays), file)
