/* Wrong arguments on a single rank. Each case runs in a child of that rank, which is far quicker than
 * a job of its own, and must end in MPI_Abort with a message that names the call. */

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "calls.h"

enum { ABORTED = 42 };

static struct { pid_t process; int output; const char *code, *phrase; } cases[100];
static int case_count, is_child;

int MPI_Abort(MPI_Comm comm, int code) {
    if (is_child) _exit(ABORTED);
    return PMPI_Abort(comm, code);
}

/* Returns whether this is the child. */
static int start_case(const char *code, const char *phrase) {
    int ends[2];
    CHECK(case_count < COUNT_OF(cases) && pipe(ends) == 0);
    fflush(NULL);
    pid_t process = fork();
    is_child = process == 0;
    if (is_child) dup2(ends[1], STDERR_FILENO);
    close(ends[1]);
    cases[case_count].process = process, cases[case_count].output = ends[0];
    cases[case_count].code = code, cases[case_count++].phrase = phrase;
    return is_child;
}

/* The first name in `CODE` is the call to blame. */
#define REFUSED(CODE, PHRASE) REFUSED_AFTER((void)0, CODE, PHRASE)
#define REFUSED_AFTER(SET_UP, CODE, PHRASE) if (start_case(#CODE, PHRASE)) SET_UP, CODE, _exit(0)

static void check_cases(void) {
    for (int number = 0, status; number < case_count; number++) {
        char output[2000] = "", blame[80];
        const char *code = cases[number].code;
        waitpid(cases[number].process, &status, 0);
        CHECK(read(cases[number].output, output, sizeof output - 1) >= 0);
        sprintf(blame, "error: %.*s on rank 0: ", (int)strcspn(code, "("), code);
        int is_refused = WIFEXITED(status) && WEXITSTATUS(status) == ABORTED &&
                         strstr(output, blame) && strstr(output, cases[number].phrase);
        if (!is_refused) fprintf(stderr, "%s: status %d, output: %s\n", code, status, output);
        CHECK(is_refused);
    }
}

static void *fence(void *unused) {
    ARMCI_AllFence();
    return unused;
}

static void fence_on_another_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, fence, NULL);
    pthread_join(thread, NULL);
}

#define INTS(...) ((int[]){__VA_ARGS__})

void test_misuse(void) {
    char *own, *freed;
    double local[16] = {0}, one = 1;
    void *from = local, *to;
    armci_giov_t vector = {&from, &to, 8, 1};
    armci_hdl_t garbage = {123456, 0};
    ARMCI_Group world, group, stale, null, zeroed = {0};
    ARMCI_Malloc((void **)&own, 64);
    ARMCI_Malloc((void **)&freed, 64);
    ARMCI_Put(local, freed, 8, 0);
    ARMCI_Free(freed);
    ARMCI_Group_get_world(&world);
    ARMCI_Group_create(0, NULL, &null);
    ARMCI_Group_create(1, INTS(0), &group);
    stale = group;
    ARMCI_Group_free(&group);

    REFUSED(ARMCI_Put(local, own, 8, 1), "no rank 1");
    REFUSED(ARMCI_NbGet(own, local, 8, -1, NULL), "no rank -1");
    REFUSED(ARMCI_Fence(7), "no rank 7");
    REFUSED(ARMCI_WaitProc(7), "no rank 7");
    REFUSED(ARMCI_Same_node(7), "no rank 7");
    REFUSED(ARMCI_Put(local, own + 60, 8, 0), "reach past the 64");
    REFUSED(ARMCI_Get(own, NULL, 8, 0), "NULL");
    REFUSED(ARMCI_PutValueInt(1, NULL, 0), "NULL");
    REFUSED(ARMCI_Get(own, local, -8, 0), "negative");
    REFUSED(ARMCI_Acc(ARMCI_ACC_DBL, &one, local, freed, 8, 0), "in no allocation");
    REFUSED(ARMCI_Acc(ARMCI_ACC_DBL, &one, local, own + 4, 8, 0), "not aligned");
    REFUSED(ARMCI_Acc(ARMCI_ACC_DBL, &one, local, own, 12, 0), "whole number of elements");
    REFUSED(ARMCI_Acc(ARMCI_ACC_DBL, NULL, local, own, 8, 0), "scale is NULL");
    REFUSED(ARMCI_Acc(6, &one, local, own, 8, 0), "no type 6");

    REFUSED(ARMCI_PutS(local, INTS(8), own, INTS(64), INTS(8, 2), 1, 0), "reach past");
    REFUSED(ARMCI_PutS(local, INTS(8), own, INTS(4), INTS(8, 2), 1, 0), "overlap");
    REFUSED(ARMCI_GetS(own, INTS(8), local, INTS(0), INTS(8, 2), 1, 0), "overlap");
    REFUSED(ARMCI_GetS(own, INTS(-8), local, INTS(8), INTS(8, 2), 1, 0), "stride is negative");
    REFUSED(ARMCI_GetS(own, NULL, local, INTS(8), INTS(8, 2), 1, 0), "strides is NULL");
    REFUSED(ARMCI_PutS(local, INTS(8), own, INTS(8), INTS(8, -2), 1, 0), "count is negative");
    REFUSED(ARMCI_PutS(local, INTS(8), own, INTS(8), INTS(8, 2), -1, 0), "levels is negative");
    REFUSED(ARMCI_PutS(local, INTS(8), own, INTS(8), INTS(8, 2), 99, 0), "99 stride levels");
    REFUSED(ARMCI_GetS(own, INTS(0, 0), local, INTS(0, 0), INTS(1 << 30, 1 << 30, 1 << 30), 2, 0),
            "too large");
    REFUSED(ARMCI_AccS(ARMCI_ACC_DBL, &one, local, INTS(8), own, INTS(12), INTS(8, 2), 1, 0),
            "a stride of 12 bytes");
    REFUSED(ARMCI_Put_flag(local, own, 8, (int *)(own + 62), 1, 0), "reach past");
    REFUSED(armci_read_strided(local, 1, INTS(4), INTS(8, 2), own), "overlap");

    REFUSED_AFTER(to = own + 60, ARMCI_PutV(&vector, 1, 0), "reach past");
    REFUSED_AFTER(to = local, ARMCI_AccV(ARMCI_ACC_DBL, &one, &vector, 1, 0), "in no allocation");
    REFUSED_AFTER(to = own, ARMCI_AccV(ARMCI_ACC_DCP, local, &vector, 1, 0), "no whole elements");
    REFUSED_AFTER((from = own, to = NULL), ARMCI_GetV(&vector, 1, 0), "NULL");
    REFUSED_AFTER(vector.ptr_array_len = -1, ARMCI_GetV(&vector, 1, 0), "negative");
    REFUSED(ARMCI_PutV(NULL, 1, 0), "NULL");

    REFUSED(ARMCI_Wait(&garbage), "handle");
    REFUSED(ARMCI_Test(&garbage), "handle");
    REFUSED(ARMCI_INIT_HANDLE(NULL), "NULL");
    REFUSED(ARMCI_Rmw(4, local, own, 1, 0), "no operation 4");
    REFUSED(ARMCI_Rmw(ARMCI_SWAP_LONG, local, own + 4, 1, 0), "not aligned");
    REFUSED(ARMCI_Lock(0, 0), "no mutexes");
    REFUSED(ARMCI_Destroy_mutexes(), "no mutexes");
    REFUSED_AFTER(ARMCI_Create_mutexes(1), ARMCI_Create_mutexes(1), "already");
    REFUSED_AFTER(ARMCI_Create_mutexes(1), ARMCI_Lock(1, 0), "no mutex 1");
    REFUSED_AFTER(ARMCI_Create_mutexes(1), ARMCI_Unlock(0, 0), "does not hold");
    REFUSED_AFTER((ARMCI_Create_mutexes(1), ARMCI_Lock(0, 0)), ARMCI_Lock(0, 0), "already");

    REFUSED(ARMCI_Malloc(&to, -1), "negative");
    REFUSED(ARMCI_Malloc(&to, 1L << 60), "cannot allocate");
    REFUSED(ARMCI_Malloc(NULL, 8), "NULL");
    REFUSED(ARMCI_Free(own + 8), "not the start");
    REFUSED(ARMCI_Free(freed), "not the start");
    REFUSED(ARMCI_Access_begin(local), "in no allocation");
    REFUSED(ARMCI_Malloc_group(&to, 8, &null), "not in the group");
    REFUSED(ARMCI_Free_group(own, &stale), "has been freed");
    REFUSED(armci_msg_group_barrier(&zeroed), "never created");
    REFUSED(ARMCI_Group_free(&world), "world group");
    REFUSED(ARMCI_Group_set_default(NULL), "NULL");
    REFUSED(ARMCI_Group_create(1, INTS(1), &group), "no rank 1");
    REFUSED(ARMCI_Group_create(2, INTS(0, 0), &group), "repeats a rank");
    REFUSED(ARMCI_Absolute_id(&world, 1), "no rank 1");

    REFUSED(armci_msg_dgop(local, 1, "mean"), "no operation \"mean\"");
    REFUSED(armci_msg_dgop(local, 1, "&"), "integers only");
    REFUSED(armci_msg_gop_scope(3, local, 1, "+", ARMCI_INT), "no scope 3");
    REFUSED(armci_msg_gop_scope(SCOPE_ALL, local, 1, "+", 5), "no type 5");
    REFUSED(armci_msg_sel(local, 4, "min", ARMCI_DOUBLE, 1), "shorter");
    REFUSED(armci_msg_bcast(local, 8, 1), "rank 1 is not");
    REFUSED(armci_msg_snd(-1, local, 8, 0), "tag is negative");
    REFUSED_AFTER(armci_msg_snd(1, local, 16, 0), armci_msg_rcv(1, local, 8, NULL, 0), "16");
    REFUSED(armci_domain_count(1), "kind of domain 1");
    REFUSED(armci_domain_nprocs(ARMCI_DOMAIN_SMP, 1), "no domain 1");
    REFUSED(armci_domain_glob_proc_id(ARMCI_DOMAIN_SMP, 0, 1), "no rank 1");
    REFUSED(armci_msg_abort(9), "code 9");
    if (start_case("ARMCI_AllFence", "only the thread")) fence_on_another_thread(), _exit(0);
    REFUSED_AFTER(ARMCI_Finalize(), ARMCI_Barrier(), "after ARMCI_Finalize");
    check_cases();
}
