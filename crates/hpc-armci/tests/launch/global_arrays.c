/* Programs on Debian's Global Arrays, which know nothing of the ARMCI below. */

#include <ga-mpi.h>
#include <ga.h>
#include <macdecls.h>

#include "check.h"

enum { N = 48 };

int me, ranks;

static int dims[2] = {N, N}, origin[2] = {0, 0}, corner[2] = {N - 1, N - 1}, ld = N;
static double all[N][N];

static double entry(int row, int column) { return (row * 7 + column * 3) % 11 - 5 + row * (column == 1); }

/* Collective over the default group. */
static int new_matrix(void) {
    int array = NGA_Create(C_DBL, 2, dims, "matrix", NULL);
    for (int row = 0; row < N; row++)
        for (int column = 0; column < N; column++) all[row][column] = entry(row, column);
    if (GA_Nodeid() == 0) NGA_Put(array, origin, corner, all, &ld);
    GA_Sync();
    return array;
}

#define CHECK_MATRIX(ARRAY, EXPECTED)                                                              \
    do {                                                                                           \
        NGA_Get(ARRAY, origin, corner, all, &ld);                                                  \
        for (int row = 0; row < N; row++)                                                          \
            for (int column = 0; column < N; column++) CHECK(all[row][column] == (EXPECTED));      \
        GA_Sync();                                                                                 \
    } while (0)

/* Rank 0 owns the counter, and sits in MPI while the others draw from it. */
static void test_shared_counter(void) {
    enum { TASKS = 100 };
    int one = 1, zero = 0, done[TASKS] = {0}, word = 0;
    int counter = NGA_Create(C_LONG, 1, &one, "counter", NULL);
    GA_Zero(counter);
    if (me > 0 || ranks == 1)
        for (long task; (task = NGA_Read_inc(counter, &zero, 1)) < TASKS;) done[task]++;
    MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, GA_MPI_Comm());
    GA_Igop(done, TASKS, "+");
    for (int task = 0; task < TASKS; task++) CHECK(done[task] == 1);
    GA_Destroy(counter);
}

static void test_accumulates(void) {
    int array = new_matrix(), low[2] = {3, 5}, high[2] = {N - 2, N - 4};
    double scale = me + 1;
    ga_nbhdl_t handle;
    for (int turn = 0; turn < 4; turn++) NGA_Acc(array, low, high, &all[3][5], &ld, &scale);
    NGA_NbAcc(array, low, high, &all[3][5], &ld, &scale, &handle);
    NGA_NbWait(&handle);
    GA_Sync();
    int factor = 1 + 5 * ranks * (ranks + 1) / 2;
    CHECK_MATRIX(array, entry(row, column) *
                            (row >= 3 && row <= N - 2 && column >= 5 && column <= N - 4 ? factor : 1));
    GA_Destroy(array);

    DoubleComplex values[N], unit = {0, 1};
    array = NGA_Create(C_DCPL, 1, dims, "complex", NULL);
    GA_Zero(array);
    for (int at = 0; at < N; at++) values[at] = (DoubleComplex){at, 1};
    NGA_Acc(array, origin, corner, values, &ld, &unit);
    GA_Sync();
    NGA_NbGet(array, origin, corner, values, &ld, &handle);
    NGA_NbWait(&handle);
    for (int at = 0; at < N; at++) CHECK(values[at].real == -ranks && values[at].imag == at * ranks);
    GA_Destroy(array);
}

static void test_ghosts(void) {
    int widths[2] = {2, 1}, low[2], high[2], extents[2], pitch;
    double *own;
    ga_nbhdl_t handle;
    int source = new_matrix(), array = NGA_Create_ghosts(C_DBL, 2, dims, widths, "ghosts", NULL);
    NGA_Distribution(array, me, low, high);
    for (int factor = 1; factor <= 2; factor++) {
        if (me == 0) NGA_Get(source, origin, corner, all, &ld);
        if (me == 0) NGA_Put(array, origin, corner, all, &ld);
        GA_Sync();
        if (factor == 1) GA_Update_ghosts(array);
        else NGA_Update_ghosts_nb(array, &handle), NGA_NbWait(&handle);
        NGA_Access_ghosts(array, extents, &own, &pitch);
        for (int i = 0; i < extents[0]; i++)
            for (int j = 0; j < extents[1]; j++)
                CHECK(own[i * pitch + j] ==
                      factor * entry((low[0] + i - 2 + N) % N, (low[1] + j - 1 + N) % N));
        NGA_Release_ghosts(array);
        GA_Scale(source, &(double){2});
    }
    GA_Destroy(array);
    GA_Destroy(source);
}

static double product(int row, int column) {
    double sum = 0;
    for (int inner = 0; inner < N; inner++) sum += entry(row, inner) * entry(column, inner);
    return sum;
}

static void test_algebra(void) {
    int a = new_matrix(), b = new_matrix(), c = new_matrix(), place[2];
    double trace = 0, largest;
    GA_Dgemm('N', 'T', N, N, N, 2, a, b, -1, c);
    CHECK_MATRIX(c, 2 * product(row, column) - entry(row, column));
    for (int row = 0; row < N; row++) trace += product(row, row);
    CHECK(GA_Ddot(a, b) == trace);
    GA_Transpose(a, c);
    CHECK_MATRIX(c, entry(column, row));
    if (me == 0) NGA_Put(a, corner, corner, &(double){1000}, &ld);
    NGA_Select_elem(a, "max", &largest, place);
    CHECK(largest == 1000 && place[0] == N - 1 && place[1] == N - 1);
    GA_Destroy(a), GA_Destroy(b), GA_Destroy(c);
}

static void test_scatter_and_gather(void) {
    int array = new_matrix(), places[N][2];
    double values[N], two = 2;
    for (int at = 0; at < N; at++) places[at][0] = at * 5 % N, places[at][1] = me, values[at] = at;
    NGA_Scatter_flat(array, values, *places, N);
    GA_Sync();
    for (int at = 0; at < N; at++) places[at][1] = 0;
    NGA_Scatter_acc_flat(array, values, *places, N, &two);
    GA_Sync();
    for (int column = 0; column <= ranks; column++) {
        for (int at = 0; at < N; at++) places[at][1] = column;
        NGA_Gather_flat(array, values, *places, N);
        for (int at = 0; at < N; at++)
            CHECK(values[at] == (column == ranks ? entry(at * 5 % N, column)
                                                 : at * (column == 0 ? 1 + 2 * ranks : 1)));
    }
    GA_Destroy(array);
}

static void test_mutexes(void) {
    int array = new_matrix();
    double value;
    CHECK(GA_Create_mutexes(ranks));
    for (int turn = 0; turn < 10; turn++) {
        GA_Lock(ranks - 1);
        NGA_Get(array, origin, origin, &value, &ld);
        NGA_Put(array, origin, origin, &(double){value + 1}, &ld);
        GA_Unlock(ranks - 1);
    }
    GA_Sync();
    CHECK_MATRIX(array, entry(row, column) + 10 * ranks * (row + column == 0));
    CHECK(GA_Destroy_mutexes());
    GA_Destroy(array);
}

static void test_groups(void) {
    int world = GA_Pgroup_get_world(), members[MOST_RANKS], count = 0;
    for (int rank = me % 2; rank < ranks; rank += 2) members[count++] = rank;
    int group = GA_Pgroup_create(members, count), root = me;
    GA_Pgroup_set_default(group);
    CHECK(GA_Nnodes() == count && GA_Nodeid() == me / 2);
    GA_Brdcst(&root, sizeof root, count - 1);
    CHECK(root == members[count - 1]);
    int array = new_matrix();
    NGA_Acc(array, origin, corner, all, &ld, &(double){1 + me % 2});
    GA_Sync();
    CHECK_MATRIX(array, entry(row, column) * (1 + count * (1 + me % 2)));
    GA_Destroy(array);
    GA_Pgroup_set_default(world);
    GA_Pgroup_destroy(group);
}

/* Each domain has a copy of a mirrored array, and a merge adds them up. */
static void test_mirrored_arrays(void) {
    int source = new_matrix();
    int array = NGA_Create_config(C_DBL, 2, dims, "mirrored", NULL, GA_Pgroup_get_mirror());
    int on_node = GA_Cluster_nprocs(GA_Cluster_nodeid());
    GA_Zero(array);
    NGA_Acc(array, origin, corner, all, &ld, &(double){1});
    GA_Sync();
    CHECK_MATRIX(array, entry(row, column) * on_node);
    GA_Merge_mirrored(array);
    CHECK_MATRIX(array, entry(row, column) * ranks);
    GA_Copy(source, array);
    CHECK_MATRIX(array, entry(row, column));
    GA_Destroy(array);
    GA_Destroy(source);
}

int ARMCI_Init_mpi_comm(MPI_Comm world);
int ARMCI_Finalize(void);

/* Numbers the ranks of two nodes in turn, as a launcher's cyclic placement does. */
static void interleave_nodes(void) {
    MPI_Comm world;
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_split(MPI_COMM_WORLD, 0, me % 2, &world);
    ARMCI_Init_mpi_comm(world);
    MPI_Comm_free(&world);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    if (argc > 1) interleave_nodes();
    CHECK(MA_init(C_DBL, 1 << 20, 1 << 20));
    GA_Initialize();
    me = GA_Nodeid(), ranks = GA_Nnodes();
    test_shared_counter();
    test_accumulates();
    test_ghosts();
    test_algebra();
    test_scatter_and_gather();
    test_mutexes();
    test_groups();
    test_mirrored_arrays();
    GA_Terminate();
    if (argc > 1) ARMCI_Finalize();
    MPI_Finalize();
    sign_off();
    return 0;
}
