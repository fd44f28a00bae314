/* Handles, waits and fences. */

#include "calls.h"

/* More than the library keeps under way, and more bytes than it sends in one piece. */
enum { MANY = 600, LONG = 1200 * 1000 };

static void *starts[MOST_RANKS];
static int got[MANY];

static int *at(int rank, int index) { return (int *)starts[rank] + index; }

static void start_gets(int count, armci_hdl_t *handle) {
    memset(got, 0, sizeof got);
    for (int index = 0; index < count; index++) {
        int rank = index % ranks;
        ARMCI_NbGet(at(rank, index), got + index, sizeof(int), rank, handle);
    }
}

/* `only` is a rank, or -1 for all. */
static void check_gets(int count, int only) {
    for (int index = 0; index < count; index++)
        CHECK((only >= 0 && index % ranks != only) || got[index] == 1 + index + index % ranks);
}

static void test_handles(void) {
    armci_hdl_t handle, other;
    /* A transfer takes a handle that was never initialized. */
    memset(&handle, 0x7f, sizeof handle);
    start_gets(20, &handle);
    CHECK(ARMCI_Wait(&handle) == 0);
    check_gets(20, -1);
    CHECK(ARMCI_Wait(&handle) == 0 && ARMCI_Test(&handle) == 0);

    ARMCI_INIT_HANDLE(&other);
    ARMCI_SET_AGGREGATE_HANDLE(&handle);
    start_gets(MANY, &handle);
    CHECK(ARMCI_Test(&other) == 0 && handle.aggregate);
    while (ARMCI_Test(&handle)) {}
    check_gets(MANY, -1);
    ARMCI_UNSET_AGGREGATE_HANDLE(&handle);
    CHECK(!handle.aggregate);

    start_gets(MANY, NULL);
    ARMCI_WaitProc(NEXT);
    check_gets(MANY, NEXT);
    ARMCI_WaitAll();
    check_gets(MANY, -1);
    start_gets(20, NULL);
    ARMCI_Wait(NULL);
    check_gets(20, -1);
    start_gets(20, &handle);
    ARMCI_Fence(NEXT);
    check_gets(20, NEXT);
    ARMCI_AllFence();
    check_gets(20, -1);
    ARMCI_Wait(&handle);
}

/* A message after the fence is all that tells the target to look. */
static void test_fences(void) {
    int *data = malloc(sizeof(int[LONG])), one = 1;
    armci_hdl_t handle;
    for (int round = 1; round <= 2; round++) {
        armci_msg_barrier();
        for (int index = 0; index < LONG; index++) data[index] = round * index + me;
        ARMCI_NbPut(data, at(NEXT, 0), sizeof(int[LONG]), NEXT, &handle);
        ARMCI_Wait(&handle);
        memset(data, 0, sizeof(int[LONG]));
        ARMCI_Acc(ARMCI_ACC_INT, &one, &one, at(NEXT, LONG - 1), sizeof one, NEXT);
        if (round == 1) ARMCI_Fence(NEXT);
        else ARMCI_AllFence();
        armci_msg_barrier();
        for (int index = LONG - 1; index >= 0; index--)
            CHECK(*at(me, index) == round * index + PREVIOUS + (index == LONG - 1));
    }
    /* A get follows this rank's earlier put without a fence, which Global Arrays relies on. */
    armci_msg_barrier();
    ARMCI_Put(data, at(NEXT, 0), sizeof(int[LONG]), NEXT);
    data[LONG - 1] = 1;
    ARMCI_NbGet(at(NEXT, LONG - 1), data + LONG - 1, sizeof(int), NEXT, &handle);
    ARMCI_Wait(&handle);
    CHECK(data[LONG - 1] == 0);
    free(data);
}

void test_completion(void) {
    ARMCI_Malloc(starts, sizeof(int[LONG]));
    for (int index = 0; index < MANY; index++) *at(me, index) = 1 + index + me;
    ARMCI_Barrier();
    test_handles();
    test_fences();
    ARMCI_Free(starts[me]);
}
