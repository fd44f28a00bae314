/* Atomics and mutexes under contention, and ranks that are outside the library. */

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "calls.h"

enum { TURNS = 40, DATA = 50000 };

typedef struct {
    long wide, swapped_wide;
    int narrow, swapped_narrow, guarded, flag, process;
    double sum;
    int data[DATA];
} Shared;

static Shared *shared[MOST_RANKS];

static void test_read_modify_write(void) {
    int last = ranks - 1, total = ranks * TURNS, seen[MOST_RANKS * TURNS] = {0}, token = 1 + me;
    long wide_token = (1L + me) << 32, wide, previous = 1;
    double half = 0.5, two = 2;
    for (int turn = 0, ticket; turn < TURNS; turn++) {
        ARMCI_Rmw(ARMCI_FETCH_AND_ADD, &ticket, &shared[0]->narrow, 1, 0);
        CHECK(ticket >= 0 && ticket < total);
        seen[ticket]++;
        ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &wide, &shared[last]->wide, -(1 << 30), last);
        CHECK(wide < previous);
        previous = wide;
        ARMCI_Rmw(ARMCI_SWAP, &token, &shared[last]->swapped_narrow, 0, last);
        ARMCI_Rmw(ARMCI_SWAP_LONG, &wide_token, &shared[0]->swapped_wide, 0, 0);
        ARMCI_Acc(ARMCI_ACC_DBL, &half, &two, &shared[0]->sum, sizeof two, 0);
    }
    ARMCI_Barrier();
    armci_msg_igop(seen, total, "+");
    for (int ticket = 0; ticket < total; ticket++) CHECK(seen[ticket] == 1);
    CHECK(me != last || shared[me]->wide == -((long)total << 30));
    CHECK(me != 0 || shared[me]->sum == total);
    /* Swaps neither lose a token nor make one. */
    long tokens[2] = {1L << token, 1L << (wide_token >> 32)};
    if (me == last) tokens[0] += 1L << shared[me]->swapped_narrow;
    if (me == 0) tokens[1] += 1L << (shared[me]->swapped_wide >> 32);
    armci_msg_lgop(tokens, 2, "+");
    CHECK(tokens[0] == (2L << ranks) - 1 && tokens[1] == tokens[0]);
}

/* The mutex and the value that it guards are on different ranks. */
static void test_mutexes(void) {
    int last = ranks - 1;
    ARMCI_Create_mutexes(me == last ? 3 : me % 2);
    for (int turn = 0; turn < TURNS; turn++) {
        ARMCI_Lock(2, last);
        ARMCI_Lock(0, last);
        ARMCI_PutValueInt(ARMCI_GetValueInt(&shared[0]->guarded, 0) + 1, &shared[0]->guarded, 0);
        ARMCI_Unlock(2, last);
        ARMCI_Unlock(0, last);
    }
    ARMCI_Barrier();
    CHECK(me != 0 || shared[0]->guarded == ranks * TURNS);
    ARMCI_Destroy_mutexes();
}

void test_synchronization(void) {
    ARMCI_Malloc((void **)shared, sizeof(Shared));
    test_read_modify_write();
    test_mutexes();
    ARMCI_Free(shared[me]);
}

static void spin_until(int *flag, int value) {
    while (*(volatile int *)flag != value) sched_yield();
    atomic_thread_fence(memory_order_acquire);
}

/* No rank calls anything between its put and its neighbour's. */
static void test_flags(void) {
    static int data[DATA];
    int *apart[MOST_RANKS], stride = 8, counts[2] = {4, DATA / 2};
    ARMCI_Malloc((void **)apart, sizeof(int));
    for (int round = 1; round <= 6; round++) {
        int *far = round % 2 ? apart[NEXT] : &shared[NEXT]->flag;
        for (int index = 0; index < DATA; index++) data[index] = round + me;
        armci_msg_barrier();
        if (round <= 2) {
            ARMCI_Put_flag(data, shared[NEXT]->data, sizeof data, far, round, NEXT);
        } else if (round <= 4) {
            ARMCI_PutS_flag(data, &stride, shared[NEXT]->data, &stride, counts, 1, far, round, NEXT);
        } else {
            /* The last of a burst of small puts must not wait for more. */
            for (int value = -9; value <= round; value++) ARMCI_PutValueInt(value, far, NEXT);
        }
        spin_until(round % 2 ? apart[me] : &shared[me]->flag, round);
        CHECK(round > 4 || shared[me]->data[DATA - 2] == round + PREVIOUS);
    }
    ARMCI_Free(apart[me]);
}

static void test_a_rank_inside_mpi(void) {
    int ticket, word = 0;
    ARMCI_Create_mutexes(1);
    if (me == 0) {
        for (int rank = 1; rank < ranks; rank++)
            MPI_Recv(&word, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(shared[0]->narrow == ranks - 1 && shared[0]->guarded == ranks - 1);
    } else {
        usleep(10000);
        ARMCI_Rmw(ARMCI_FETCH_AND_ADD, &ticket, &shared[0]->narrow, 1, 0);
        ARMCI_Lock(0, 0);
        ARMCI_PutValueInt(ARMCI_GetValueInt(&shared[0]->guarded, 0) + 1, &shared[0]->guarded, 0);
        ARMCI_Unlock(0, 0);
        MPI_Send(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    ARMCI_Destroy_mutexes();
}

static int is_stopped(int process) {
    char path[40], state = 0;
    sprintf(path, "/proc/%d/stat", process);
    FILE *file = fopen(path, "r");
    CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1);
    fclose(file);
    return state == 'T';
}

/* The tests' nodes share their process ids, so rank 0 can stop a rank of another node. A call that
 * waited for that rank would hang. */
static void test_a_stopped_target(void) {
    static int sent[DATA], got[DATA];
    int last = ranks - 1, one = 1;
    armci_hdl_t put, get;
    shared[me]->process = getpid();
    ARMCI_Barrier();
    if (me == 0 && !ARMCI_Same_node(last)) {
        int process = ARMCI_GetValueInt(&shared[last]->process, last);
        sent[DATA - 1] = 6;
        kill(process, SIGSTOP);
        while (!is_stopped(process)) sched_yield();
        usleep(20000);
        ARMCI_NbPut(sent, shared[last]->data, sizeof sent, last, &put);
        ARMCI_NbAcc(ARMCI_ACC_INT, &one, &one, shared[last]->data + DATA - 1, 4, last, NULL);
        ARMCI_NbGet(shared[last]->data, got, sizeof got, last, &get);
        int is_under_way = ARMCI_Test(&get);
        kill(process, SIGCONT);
        ARMCI_WaitAll();
        CHECK(is_under_way && got[DATA - 1] == 7);
    }
    ARMCI_Barrier();
}

void test_absent_ranks(void) {
    ARMCI_Malloc((void **)shared, sizeof(Shared));
    test_flags();
    test_a_rank_inside_mpi();
    test_a_stopped_target();
    ARMCI_Free(shared[me]);
}
