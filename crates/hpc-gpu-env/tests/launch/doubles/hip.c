/* Stands in for libamdhip64, with the types of its real header. Its machine has 8 GPUs, of which
 * 6 and 7 have no UUID. With -DWITHOUT_UUIDS it lacks the function for them.
 *
 * DOUBLE_HIP_COUNT        what hipGetDeviceCount returns
 * DOUBLE_HIP_UNSUPPORTED  a GPU that ROCr counts, but that HIP leaves out
 * DOUBLE_HIP_TROUBLE      what it does at the start: print, hang or crash
 */
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <signal.h>
#include <unistd.h>

#include "machine.h"

static int visible[GPUS], count;

static const char *filled(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* A list counts within what is visible so far, and ends at an entry that names no GPU. */
static void keep(const char *chosen) {
    if (!chosen) return;
    int kept[GPUS], found = 0;
    char *list = strdup(chosen), *rest = list;
    for (char *entry; found < GPUS && (entry = strsep(&rest, ","));) {
        if (entry[0] < '0' || entry[0] >= '0' + count || entry[1]) break;
        kept[found++] = visible[entry[0] - '0'];
    }
    free(list);
    memcpy(visible, kept, found * sizeof(int));
    count = found;
}

__attribute__((constructor)) static void start(void) {
    for (count = 0; count < GPUS; count++) visible[count] = count;
    keep(getenv("ROCR_VISIBLE_DEVICES"));
    keep(filled("HIP_VISIBLE_DEVICES") ?: filled("CUDA_VISIBLE_DEVICES"));
    int supported = 0;
    for (int i = 0; i < count; i++)
        if (visible[i] != setting("DOUBLE_HIP_UNSUPPORTED", -1)) visible[supported++] = visible[i];
    count = supported;
    const char *trouble = getenv("DOUBLE_HIP_TROUBLE") ?: "";
    if (!strcmp(trouble, "print")) dprintf(1, "a log\nwith no \xff end");
    if (!strcmp(trouble, "hang")) sleep(60);
    if (!strcmp(trouble, "crash")) raise(SIGKILL);
}

const char *hipGetErrorName(hipError_t error) {
    return error == hipErrorOutOfMemory ? "hipErrorOutOfMemory" : "hipErrorUnknown";
}

hipError_t hipGetDeviceCount(int *result) {
    *result = count;
    return setting("DOUBLE_HIP_COUNT", count ? hipSuccess : hipErrorNoDevice);
}

#define CHECK(device) if (device < 0 || device >= count) return hipErrorInvalidDevice

hipError_t hipDeviceGet(hipDevice_t *device, int ordinal) {
    CHECK(ordinal);
    *device = ordinal;
    return hipSuccess;
}

hipError_t hipDeviceGetName(char *name, int length, hipDevice_t device) {
    CHECK(device);
    snprintf(name, length, "AMD %d", visible[device]);
    return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char *address, int length, int device) {
    CHECK(device);
    snprintf(address, length, "0000:%02x:00.0", 0xc0 + visible[device]);
    return hipSuccess;
}

hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t device) {
    CHECK(device);
    *bytes = (size_t)64 << 30;
    return hipSuccess;
}

#ifndef WITHOUT_UUIDS
hipError_t hipDeviceGetUuid(hipUUID *uuid, hipDevice_t device) {
    CHECK(device);
    char text[32] = "XX";
    if (visible[device] < 6) sprintf(text, "aaaaaaaaaaaaaaa%d", visible[device]);
    memcpy(uuid->bytes, text, sizeof uuid->bytes);
    return hipSuccess;
}
#endif
