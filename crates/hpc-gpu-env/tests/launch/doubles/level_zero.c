/* Stands in for libze_loader, with the types of its real header. Its first driver has an FPGA, and
 * its second 3 cards of 2 tiles. A device is a tile, unless the hierarchy is COMPOSITE.
 *
 * DOUBLE_ZE_INIT    what zeInit returns
 * DOUBLE_ZE_NO_PCI  if set, the driver lacks the extension for PCI addresses
 */
#include <level_zero/ze_api.h>

#include "machine.h"

enum { CARDS = 3, BOTH_TILES = 3 };

struct _ze_device_handle_t { int card, tiles; };
struct _ze_driver_handle_t { uint32_t count; struct _ze_device_handle_t devices[2 * CARDS]; };

static struct _ze_driver_handle_t drivers[2] = {{1, {{-1, 0}}}};

ze_result_t zeInit(ze_init_flags_t flags) {
    if (flags != ZE_INIT_FLAG_GPU_ONLY) return ZE_RESULT_ERROR_INVALID_ENUMERATION;
    int has_cards = !strcmp(getenv("ZE_FLAT_DEVICE_HIERARCHY") ?: "", "COMPOSITE");
    char *list = strdup(getenv("ZE_AFFINITY_MASK") ?: ""), *rest = list;
    /* As in the driver, the mask is a set, and an empty one selects everything. */
    int tiles[CARDS];
    for (int card = 0; card < CARDS; card++) tiles[card] = *list ? 0 : BOTH_TILES;
    for (char *entry; (entry = strsep(&rest, ","));) {
        unsigned number, tile;
        int fields = sscanf(entry, "%u.%u", &number, &tile);
        if (has_cards && fields > 0 && number < CARDS)
            tiles[number] |= fields == 1 ? BOTH_TILES : 1 << tile;
        if (!has_cards && fields == 1 && number < 2 * CARDS) tiles[number / 2] |= 1 << number % 2;
    }
    free(list);
    struct _ze_driver_handle_t *gpus = &drivers[1];
    for (int card = 0; card < CARDS; card++)
        for (int part = 1; part <= BOTH_TILES; part++)
            if (has_cards ? tiles[card] == part : part != BOTH_TILES && tiles[card] & part)
                gpus->devices[gpus->count++] = (struct _ze_device_handle_t){card, part};
    return setting("DOUBLE_ZE_INIT", gpus->count ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_UNINITIALIZED);
}

/* How many entries a call for a list is to write. */
static uint32_t room(uint32_t *count, uint32_t all, const void *list) {
    uint32_t asked = *count;
    if (asked == 0 || asked > all) *count = all;
    return asked && list ? *count : 0;
}

ze_result_t zeDriverGet(uint32_t *count, ze_driver_handle_t *list) {
    for (uint32_t i = room(count, 2, list); i-- > 0;) list[i] = &drivers[i];
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGet(ze_driver_handle_t driver, uint32_t *count, ze_device_handle_t *list) {
    for (uint32_t i = room(count, driver->count, list); i-- > 0;) list[i] = &driver->devices[i];
    return ZE_RESULT_SUCCESS;
}

/* Checks the head and soils all the rest, so that a wrong layout shows. */
#define FILL(structure, kind) \
    if ((structure)->stype != kind || (structure)->pNext) return ZE_RESULT_ERROR_INVALID_ARGUMENT; \
    memset(structure, 0x55, sizeof *(structure))

ze_result_t zeDeviceGetProperties(ze_device_handle_t device, ze_device_properties_t *properties) {
    FILL(properties, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES);
    properties->type = device->card < 0 ? ZE_DEVICE_TYPE_FPGA : ZE_DEVICE_TYPE_GPU;
    memset(properties->uuid.id, 0x80 + device->card, ZE_MAX_DEVICE_UUID_SIZE);
    properties->uuid.id[ZE_MAX_DEVICE_UUID_SIZE - 1] = device->tiles % BOTH_TILES;
    const char *suffixes[] = {"", ".0", ".1", ""};
    sprintf(properties->name, "Intel %d%s", device->card, suffixes[device->tiles]);
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetMemoryProperties(ze_device_handle_t device, uint32_t *count,
                                        ze_device_memory_properties_t *list) {
    for (uint32_t i = room(count, device->tiles == BOTH_TILES ? 2 : 1, list); i-- > 0;) {
        FILL(&list[i], ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES);
        list[i].totalSize = (uint64_t)64 << 30;
    }
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeDevicePciGetPropertiesExt(ze_device_handle_t device, ze_pci_ext_properties_t *pci) {
    if (getenv("DOUBLE_ZE_NO_PCI")) return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
    FILL(pci, ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES);
    pci->address = (ze_pci_address_ext_t){.domain = 1, .bus = 0xe0 + device->card, .device = 2, .function = 3};
    return ZE_RESULT_SUCCESS;
}
