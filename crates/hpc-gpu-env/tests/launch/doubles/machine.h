/* The machine that both doubles describe: GPUs 0 to 3 on socket 0, and 4 to 7 on socket 1.
 *
 * DOUBLE_MODES        a letter for each GPU: d(efault), e(xclusive) or p(rohibited)
 * DOUBLE_MIG          if set, GPU 7 is split into two instances, in places 0 and 2 of 7
 * DOUBLE_SOCKET_1_CPU the one CPU of socket 1 (by default 1000); socket 0 has all others below 1000
 * DOUBLE_SAME_UUID    if set, each byte of every UUID has this value
 * DOUBLE_CUDA_INIT    what cuInit returns
 * DOUBLE_NVML_INIT    what nvmlInit returns
 * DOUBLE_CONTEXTS     unless it is set, opening a context aborts the process
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GPUS = 8, SPLIT_GPU = 7, DEVICES = 10, UUID_TEXT = 41 };

/* Devices 0 to 7 are the GPUs, and 8 and 9 the instances. */
static inline int gpu_of(int device) { return device < GPUS ? device : SPLIT_GPU; }

static inline int is_split(int device) { return device == SPLIT_GPU && getenv("DOUBLE_MIG"); }

static inline int exists(int device) { return device < GPUS || is_split(SPLIT_GPU); }

static inline int setting(const char *name, int otherwise) {
    const char *value = getenv(name);
    return value ? atoi(value) : otherwise;
}

/* CUDA and NVML number the modes alike. */
static inline int mode_of(int device) {
    const char *modes = getenv("DOUBLE_MODES");
    char letter = modes ? modes[gpu_of(device)] : 'd';
    return letter == 'e' ? 3 : letter == 'p' ? 2 : 0;
}

/* They differ in the last byte only. */
static inline void uuid_bytes(int device, unsigned char bytes[16]) {
    for (int i = 0; i < 15; i++) bytes[i] = 0xf0 + i;
    bytes[15] = device;
    if (getenv("DOUBLE_SAME_UUID")) memset(bytes, setting("DOUBLE_SAME_UUID", 0), 16);
}

static inline void uuid_text(int device, char text[UUID_TEXT]) {
    unsigned char bytes[16];
    uuid_bytes(device, bytes);
    text += sprintf(text, device < GPUS ? "GPU" : "MIG");
    for (int i = 0; i < 16; i++) {
        int starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        text += sprintf(text, starts_group ? "-%02x" : "%02x", bytes[i]);
    }
}

static inline int device_named(const char *uuid) {
    for (int device = 0; device < DEVICES; device++) {
        char text[UUID_TEXT];
        uuid_text(device, text);
        if (exists(device) && strcmp(text, uuid) == 0) return device;
    }
    return -1;
}
