/* Stands in for libnvidia-ml. It ignores CUDA_VISIBLE_DEVICES, and counts in another order. */
#include <stdint.h>

#include "machine.h"

enum { OK, INVALID_ARGUMENT = 2, NOT_SUPPORTED, NOT_FOUND = 6, INSUFFICIENT_SIZE };
enum { MIG_PLACES = 7, BITS = 8 * sizeof(unsigned long), LAST_CPU = 1000 };

static void *handle_of(int device) { return (void *)(intptr_t)(device + 1); }

static int device_of(void *handle) { return (int)(intptr_t)handle - 1; }

int nvmlInit_v2(void) { return setting("DOUBLE_NVML_INIT", OK); }

int nvmlShutdown(void) { return OK; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = GPUS;
    return OK;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **handle) {
    *handle = handle_of((index + 4) % GPUS);
    return index < GPUS ? OK : INVALID_ARGUMENT;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, void **handle) {
    *handle = handle_of(device_named(uuid));
    return *handle ? OK : NOT_FOUND;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, void **handle) {
    unsigned bus;
    if (sscanf(address, "%*x:%x", &bus) != 1) return INVALID_ARGUMENT;
    *handle = handle_of(bus - 0xa0);
    return OK;
}

struct pci_info {
    char legacy_id[16];
    unsigned numbers[5];
    char id[32];
};

int nvmlDeviceGetPciInfo_v3(void *handle, struct pci_info *info) {
    snprintf(info->id, sizeof info->id, "00000000:%02X:00.0", 0xa0 + gpu_of(device_of(handle)));
    return OK;
}

int nvmlDeviceGetUUID(void *handle, char *uuid, unsigned length) {
    if (length < UUID_TEXT) return INSUFFICIENT_SIZE;
    uuid_text(device_of(handle), uuid);
    return OK;
}

int nvmlDeviceGetComputeMode(void *handle, unsigned *mode) {
    *mode = mode_of(device_of(handle));
    return is_split(device_of(handle)) ? NOT_SUPPORTED : OK;
}

int nvmlDeviceIsMigDeviceHandle(void *handle, unsigned *is_instance) {
    *is_instance = device_of(handle) >= GPUS;
    return OK;
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(void *handle, void **parent) {
    *parent = handle_of(SPLIT_GPU);
    return device_of(handle) >= GPUS ? OK : INVALID_ARGUMENT;
}

int nvmlDeviceGetMaxMigDeviceCount(void *handle, unsigned *count) {
    *count = is_split(device_of(handle)) ? MIG_PLACES : 0;
    return OK;
}

int nvmlDeviceGetMigDeviceHandleByIndex(void *handle, unsigned place, void **instance) {
    *instance = handle_of(GPUS + place / 2);
    return is_split(device_of(handle)) && (place == 0 || place == 2) ? OK : NOT_FOUND;
}

/* Only whole GPUs have a place. Each socket is one NUMA node. */
int nvmlDeviceGetMemoryAffinity(void *handle, unsigned words, unsigned long *nodes, unsigned scope) {
    if (device_of(handle) >= GPUS || scope > 1) return INVALID_ARGUMENT;
    memset(nodes, 0, words * sizeof *nodes);
    nodes[0] = 1ul << device_of(handle) / 4;
    return OK;
}

int nvmlDeviceGetCpuAffinityWithinScope(void *handle, unsigned words, unsigned long *cpus,
                                        unsigned scope) {
    if (device_of(handle) >= GPUS || scope > 1) return INVALID_ARGUMENT;
    memset(cpus, 0, words * sizeof *cpus);
    unsigned lone = setting("DOUBLE_SOCKET_1_CPU", LAST_CPU);
    for (unsigned cpu = 0; cpu < words * BITS; cpu++) {
        int is_near = device_of(handle) < 4 ? cpu != lone && cpu < LAST_CPU : cpu == lone;
        cpus[cpu / BITS] |= (unsigned long)is_near << cpu % BITS;
    }
    return OK;
}

int nvmlDeviceGetCpuAffinity(void *handle, unsigned words, unsigned long *cpus) {
    return nvmlDeviceGetCpuAffinityWithinScope(handle, words, cpus, 0);
}
