/* Times calls to Global Arrays, on the orders that come over the socket that its argument names.
 *
 * The first rank works on the last rank's block, while the others wait in GA_Sync. That call ends the
 * timed part, so all transfers have taken effect by then. */

#include <ga.h>
#include <macdecls.h>
#include <mpi.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { GET, PUT, ACCUMULATE, READ_AND_INCREMENT, CREATE_AND_DESTROY, CREATE_ZERO_AND_DESTROY };
enum { WIDTH = 512 };

/* A sample takes at least this many seconds, so that its last call counts for little. */
static const double SHORTEST_SAMPLE = 5e-3;

#define CHECK(condition) ((condition) ? (void)0 : GA_Error(#condition, __LINE__))

static int array, low[2], high[2], columns;
static double *patch;
static long ticket;

static void create_and_destroy(int is_zeroed) {
    int made = NGA_Create(C_DBL, 2, (int[]){high[0] - low[0] + 1, columns}, "made", NULL);
    if (is_zeroed) GA_Zero(made);
    GA_Destroy(made);
}

static void repeat(int operation, long count) {
    double two = 2;
    for (long turn = 0; turn < count; turn++) {
        if (operation >= CREATE_AND_DESTROY) create_and_destroy(operation > CREATE_AND_DESTROY);
        else if (GA_Nodeid() > 0) break;
        else if (operation == GET) NGA_Get(array, low, high, patch, &columns);
        else if (operation == PUT) NGA_Put(array, low, high, patch, &columns);
        else if (operation == ACCUMULATE) NGA_Acc(array, low, high, patch, &columns, &two);
        else ticket = NGA_Read_inc(array, low, 1);
    }
    GA_Sync();
}

/* Whole rows go to each rank. */
static void make_array(int type, int rows) {
    static int old_type, old_rows;
    if (type == old_type && rows == old_rows) return;
    if (old_rows) GA_Destroy(array);
    old_type = type, old_rows = rows;
    array = NGA_Create(type, 2, (int[]){rows * GA_Nnodes(), WIDTH}, "array", (int[]){rows, WIDTH});
    patch = realloc(patch, sizeof(double) * rows * WIDTH);
}

/* Returns the time of one iteration. */
static double measure(int operation, int rows) {
    int is_counter = operation == READ_AND_INCREMENT, last = GA_Nnodes() - 1;
    make_array(is_counter ? C_LONG : C_DBL, rows);
    low[0] = last * rows, high[0] = low[0] + rows - 1, high[1] = columns - 1;
    CHECK(NGA_Locate(array, low) == last && NGA_Locate(array, high) == last);
    GA_Fill(array, is_counter ? (void *)&(long){0} : &(double){3});
    for (int at = 0; at < rows * columns; at++) patch[at] = at;

    /* The shorter runs warm the caches, which the other sides' turns have emptied. */
    long count = 1, total = 0;
    double time = 0;
    for (; time < SHORTEST_SAMPLE || count < 8; total += count) {
        count *= 2;
        double start = MPI_Wtime();
        repeat(operation, count);
        time = MPI_Wtime() - start;
        GA_Dgop(&time, 1, "max");
    }

    if (operation == PUT || operation == ACCUMULATE) {
        memset(patch, 0, sizeof(double) * rows * columns);
        repeat(GET, 1);
    }
    for (int at = 0; GA_Nodeid() == 0 && operation <= ACCUMULATE && at < rows * columns; at++)
        CHECK(patch[at] == (operation == GET ? 3 : operation == PUT ? at : 3 + 2.0 * total * at));
    CHECK(!is_counter || GA_Nodeid() > 0 || ticket == total - 1);
    GA_Sync();
    return time / count;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    GA_Initialize();
    CHECK(MA_init(C_DBL, 1 << 20, 1 << 20));

    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, argv[1], sizeof address.sun_path - 1);
    int32_t leader = socket(AF_UNIX, SOCK_STREAM, 0), process = getpid();
    CHECK(connect(leader, (struct sockaddr *)&address, sizeof address) == 0);
    CHECK(write(leader, &process, sizeof process) == sizeof process);
    /* An order is the operation, the rows and the columns. */
    for (uint64_t order[3]; recv(leader, order, sizeof order, MSG_WAITALL) == sizeof order;) {
        columns = order[2];
        double time = measure(order[0], order[1]);
        CHECK(write(leader, &time, sizeof time) == sizeof time);
    }
    GA_Terminate();
    MPI_Finalize();
    return 0;
}
