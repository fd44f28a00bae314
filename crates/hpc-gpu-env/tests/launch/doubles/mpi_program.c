/* A user's program, which knows nothing of the wrapper. Rank 0 prints what CUDA shows each rank. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { LINE = 128, MOST_RANKS = 16 };

int main(int argc, char **argv) {
    int rank, size, count = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
    int (*init)(unsigned) = dlsym(cuda, "cuInit");
    int (*get_count)(int *) = dlsym(cuda, "cuDeviceGetCount");
    int (*get_name)(char *, int, int) = dlsym(cuda, "cuDeviceGetName");
    char name[LINE / 2] = "none", line[LINE], lines[MOST_RANKS][LINE];
    if (init(0) == 0 && get_count(&count) == 0) get_name(name, sizeof name, 0);
    snprintf(line, sizeof line, "%d: %s", count, name);

    MPI_Gather(line, LINE, MPI_CHAR, lines, LINE, MPI_CHAR, 0, MPI_COMM_WORLD);
    for (int peer = 0; rank == 0 && peer < size; peer++) puts(lines[peer]);
    /* A command that one rank runs by itself. */
    if (rank == 0 && getenv("COMMAND") && system(getenv("COMMAND")) != 0) MPI_Abort(MPI_COMM_WORLD, 3);
    return MPI_Finalize();
}
