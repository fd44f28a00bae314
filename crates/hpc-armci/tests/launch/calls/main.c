/* Runs the scenario that its argument names. */

#include <unistd.h>

#include "calls.h"

int me, ranks, node_of[MOST_RANKS], master_of[MOST_RANKS];

static void find_ranks(MPI_Comm world) {
    MPI_Comm node;
    MPI_Comm_rank(world, &me);
    MPI_Comm_size(world, &ranks);
    CHECK(ranks <= MOST_RANKS && armci_msg_me() == me && armci_msg_nproc() == ranks);
    MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    int master = me;
    if (!getenv("HPC_SHM")) MPI_Bcast(&master, 1, MPI_INT, 0, node);
    MPI_Allgather(&master, 1, MPI_INT, node_of, 1, MPI_INT, world);
    MPI_Comm_free(&node);
    int run = 1;
    while (run < ranks && node_of[run] == 0) run++;
    int is_regular = ranks % run == 0;
    for (int rank = 0; rank < ranks; rank++) is_regular &= node_of[rank] == rank - rank % run;
    for (int rank = 0; rank < ranks; rank++) master_of[rank] = is_regular ? node_of[rank] : rank;
}

static void test_calls(void) {
    test_transfers();
    test_memory();
    test_completion();
    test_synchronization();
    test_collectives();
    test_groups();
}

/* ARMCI starts MPI, nests, and starts again on other communicators. */
static void test_starts(int argc, char **argv) {
    int level, is_finalized, rank;
    void *starts[MOST_RANKS];
    MPI_Comm backwards;
    CHECK(!ARMCI_Initialized());
    CHECK(ARMCI_Init_args(&argc, &argv) == 0 && ARMCI_Init_thread(MPI_THREAD_SINGLE) == 0);
    MPI_Query_thread(&level);
    CHECK(level == MPI_THREAD_MULTIPLE);
    CHECK(ARMCI_Finalize() == 0 && ARMCI_Initialized());
    find_ranks(MPI_COMM_WORLD);
    /* The end frees what is left. */
    ARMCI_Malloc(starts, 8);
    ARMCI_Create_mutexes(1);
    ARMCI_Lock(0, NEXT);
    ARMCI_NbGet(starts[NEXT], &level, sizeof level, NEXT, NULL);
    CHECK(ARMCI_Finalize() == 0 && !ARMCI_Initialized() && level == 0);
    ARMCI_Cleanup();
    MPI_Finalized(&is_finalized);
    CHECK(!is_finalized);

    CHECK(ARMCI_Init_thread_comm(MPI_THREAD_SINGLE, MPI_COMM_SELF) == 0 && armci_msg_nproc() == 1);
    ARMCI_Finalize();
    MPI_Comm_split(MPI_COMM_WORLD, 0, ranks - me, &backwards);
    rank = me;
    CHECK(ARMCI_Init_mpi_comm(backwards) == 1);
    find_ranks(backwards);
    CHECK(me == ranks - 1 - rank);
    MPI_Comm_free(&backwards);
    test_synchronization();
    ARMCI_Finalize();
}

/* The last rank fails while the others wait. */
static void fail(const char *how) {
    void *starts[MOST_RANKS];
    int values[2] = {0};
    ARMCI_Malloc(starts, 8);
    if (!strcmp(how, "mismatch")) armci_msg_igop(values, 1 + (me == 0), "+");
    if (me == ranks - 1 && !strcmp(how, "address")) ARMCI_Put(values, (char *)starts[0] + 4, 8, 0);
    if (me == ranks - 1 && !strcmp(how, "error")) ARMCI_Error("the program gives up", 256);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    const char *scenario = argv[1];
    int level;
    if (!strcmp(scenario, "starts")) {
        test_starts(argc, argv);
        sign_off();
        return 0;
    }
    if (!strcmp(scenario, "early")) ARMCI_Barrier();
    if (!strcmp(scenario, "funneled")) {
        MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    } else {
        MPI_Init(&argc, &argv);
    }
    ARMCI_Init();
    find_ranks(MPI_COMM_WORLD);
    MPI_Query_thread(&level);
    if (me == 0) printf("multiple: %d\n", level == MPI_THREAD_MULTIPLE);

    if (!strcmp(scenario, "all") || !strcmp(scenario, "present")) test_calls();
    if (!strcmp(scenario, "all")) test_absent_ranks();
    if (!strcmp(scenario, "misuse")) test_misuse();
    if (!strcmp(scenario, "fail")) fail(argv[2]);
    ARMCI_Finalize();
    MPI_Finalize();
    sign_off();
    return 0;
}
