/* Allocations, the queries for nodes, and transfers inside one rank. */

#include "calls.h"

static void test_nodes(void) {
    void *starts[MOST_RANKS];
    int domains = 0, is_shared = 0;
    ARMCI_Malloc_memdev(starts, sizeof(int), "any");
    ARMCI_Access_begin(starts[me]);
    CHECK(*(int *)starts[me] == 0);
    *(int *)starts[me] = 100 + me;
    ARMCI_Access_end(starts[me]);
    ARMCI_Barrier();
    for (int master = 0; master < ranks; master++) {
        if (master_of[master] != master) continue;
        int members = 0, is_own = master == master_of[me];
        for (int rank = 0; rank < ranks; rank++) {
            if (master_of[rank] != master) continue;
            CHECK(armci_domain_id(ARMCI_DOMAIN_SMP, rank) == domains);
            CHECK(armci_domain_glob_proc_id(ARMCI_DOMAIN_SMP, domains, members++) == rank);
            CHECK(armci_domain_same_id(ARMCI_DOMAIN_SMP, rank) == is_own);
        }
        CHECK(armci_domain_nprocs(ARMCI_DOMAIN_SMP, domains) == members);
        CHECK(!is_own || armci_domain_nprocs(ARMCI_DOMAIN_SMP, -1) == members);
        CHECK(is_own == (armci_domain_my_id(ARMCI_DOMAIN_SMP) == domains++));
    }
    CHECK(armci_domain_count(ARMCI_DOMAIN_SMP) == domains);
    for (int rank = 0; rank < ranks; rank++) {
        CHECK(ARMCI_Same_node(rank) == (node_of[rank] == node_of[me]));
        CHECK(!ARMCI_Same_node(rank) || *(int *)starts[rank] == 100 + rank);
        is_shared |= node_of[rank] != rank;
    }
    CHECK(ARMCI_Uses_shm() == is_shared);
    ARMCI_Free_memdev(starts[me]);
}

static void test_empty_parts(void) {
    void *none[MOST_RANKS], *some[MOST_RANKS], *all[MOST_RANKS];
    int last = ranks - 1;
    ARMCI_Malloc(all, 8);
    ARMCI_Malloc(none, 0);
    ARMCI_Malloc(some, me == last ? 4 : 0);
    for (int rank = 0; rank < ranks; rank++) CHECK(!none[rank] && !some[rank] == (rank != last));
    /* A transfer of nothing needs no addresses. */
    int counts[2] = {8, 0}, stride = 8;
    armci_giov_t vector = {NULL, NULL, 8, 0};
    ARMCI_Put(NULL, NULL, 0, NEXT);
    ARMCI_GetS(NULL, &stride, NULL, &stride, counts, 1, NEXT);
    ARMCI_PutV(&vector, 1, NEXT);
    ARMCI_GetV(NULL, 0, NEXT);

    ARMCI_Free(NULL);
    if (me == 0) ARMCI_PutValueInt(5, some[last], last);
    ARMCI_Barrier();
    CHECK(ARMCI_GetValueInt(some[last], last) == 5);
    ARMCI_Free(some[me]);
    CHECK(ARMCI_GetValueLong(all[NEXT], NEXT) == 0);
    ARMCI_Free(me == 0 ? all[me] : NULL);
}

static int mapping_count(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int lines = 0;
    for (int letter; (letter = getc(maps)) != EOF;) lines += letter == '\n';
    fclose(maps);
    return lines;
}

/* All are alive at once. They are freed in another order, and leave no mapping behind. */
static void test_a_thousand_allocations(void) {
    enum { MANY = 1000 };
    static void *starts[MANY][MOST_RANKS];
    int mappings = mapping_count();
    for (int number = 0; number < MANY; number++) ARMCI_Malloc(starts[number], 4 + 4 * number);
    for (int number = 0; number < MANY; number++)
        ARMCI_PutValueInt(number + me, (int *)starts[number][NEXT] + number, NEXT);
    ARMCI_Barrier();
    for (int turn = 0; turn < MANY; turn++) {
        int number = turn * 37 % MANY;
        CHECK(((int *)starts[number][me])[number] == number + PREVIOUS);
        ARMCI_Free(starts[number][me]);
    }
    CHECK(mapping_count() < mappings + MANY / 10);
}

/* `memory` is this rank's own, and the two sides of each call overlap in it. */
static void test_overlapping_sides(int *memory) {
    int stride = 3 * sizeof(int), counts[2] = {2 * sizeof(int), 2};
    void *from = memory + 4, *to = memory;
    armci_giov_t vector = {&from, &to, sizeof(int), 1};
    for (int at = 0; at < 8; at++) memory[at] = at;
    ARMCI_Put(memory, memory + 1, 7 * sizeof(int), me);
    CHECK(!memcmp(memory, (int[]){0, 0, 1, 2, 3, 4, 5, 6}, sizeof(int[8])));
    ARMCI_Get(memory + 2, memory, 6 * sizeof(int), me);
    CHECK(!memcmp(memory, (int[]){1, 2, 3, 4, 5, 6, 5, 6}, sizeof(int[8])));
    ARMCI_PutS(memory, &stride, memory + 2, &stride, counts, 1, me);
    CHECK(!memcmp(memory, (int[]){1, 2, 1, 2, 5, 4, 5, 6}, sizeof(int[8])));
    ARMCI_GetS(memory + 1, &stride, memory + 3, &stride, counts, 1, me);
    CHECK(!memcmp(memory, (int[]){1, 2, 1, 2, 1, 4, 5, 4}, sizeof(int[8])));
    memory[4] = 8;
    ARMCI_PutV(&vector, 1, me);
    CHECK(memory[0] == 8);
    memory[4] = 9;
    ARMCI_GetV(&vector, 1, me);
    ARMCI_Put_flag(memory, memory + 1, sizeof(int), memory + 2, 7, me);
    CHECK(memory[0] == 9 && memory[1] == 9 && memory[2] == 7);
}

static void test_local_sides(void) {
    void *starts[MOST_RANKS];
    int *private = ARMCI_Malloc_local(sizeof(int[8])), two = 2;
    test_overlapping_sides(private);
    ARMCI_Free_local(private);
    CHECK(ARMCI_Malloc_local(0) == NULL && ARMCI_Malloc_local(1L << 60) == NULL);

    ARMCI_Set_shm_limit(1);
    ARMCI_Malloc(starts, sizeof(int[8]));
    int *own = starts[me], *far = starts[NEXT];
    test_overlapping_sides(own);
    own[0] = 10 + me, own[1] = 1, own[2] = 0;
    ARMCI_Acc(ARMCI_ACC_INT, &two, own, own + 1, sizeof(int[2]), me);
    CHECK(own[1] == 21 + 2 * me && own[2] == 2);
    ARMCI_Barrier();
    ARMCI_Get(far, own + 3, sizeof(int), NEXT);
    ARMCI_Put(own, far + 4, sizeof(int), NEXT);
    ARMCI_Barrier();
    CHECK(own[3] == 10 + NEXT && own[4] == 10 + PREVIOUS);

    /* A source may repeat its bytes, and a destination's levels may interleave. */
    int repeating[2] = {0, 0}, interleaved[2] = {8, 12}, counts[3] = {4, 3, 2}, got[8] = {0};
    ARMCI_GetS(far, repeating, got, interleaved, counts, 2, NEXT);
    for (int at = 0; at < 8; at++) CHECK(got[at] == (at == 1 || at == 6 ? 0 : 10 + NEXT));
    ARMCI_Barrier();
    ARMCI_PutS(&two, repeating, far, interleaved, counts, 2, NEXT);
    ARMCI_Barrier();
    for (int at = 0; at < 8; at++) CHECK((own[at] == 2) == (at != 1 && at != 6));
    ARMCI_Free(own);
}

static void test_packing(void) {
    char text[] = "abcdefghijkl", packed[9] = "";
    int strides[2] = {3, 7}, counts[3] = {2, 2, 2};
    armci_write_strided(text, 2, strides, counts, packed);
    CHECK(!strcmp(packed, "abdehikl"));
    ARMCI_Copy("12345678", packed, 8);
    armci_read_strided(text, 2, strides, counts, packed);
    CHECK(!strcmp(text, "12c34fg56j78"));
}

void test_memory(void) {
    test_nodes();
    test_empty_parts();
    test_a_thousand_allocations();
    test_local_sides();
    test_packing();
}
